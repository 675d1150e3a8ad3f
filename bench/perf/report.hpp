// A client's results on stdout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/perf/plan.hpp"
#include "bench/perf/results.hpp"

namespace bench {

void print_table_head(const plan& given, const std::string& reactor, const row& first,
                      const std::optional<idle_cost>& idle);
void print_table_row(const row& found);

void print_json(const plan& given, const std::string& reactor, const std::vector<row>& rows,
                const std::optional<idle_cost>& idle);

}  // namespace bench
