#include <cstdlib>

#include <cordma/lib/transport/shm/revocable_write.hpp>

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

// Runs the instruction, and sets `ran`, if the key is still granted. Label 3 is the struct rseq_cs,
// and 4 the abort handler, which must follow the signature. The sequence is cleared afterwards, so
// that the kernel never reads it from a library that was unloaded.
#define CORDMA_WHILE_GRANTED(instruction) \
  ".pushsection .data.rel.ro, \"aw\"\n"   \
  ".balign 32\n"                          \
  "3: .long 0, 0\n"                       \
  ".quad 1f, 2f - 1f, 4f\n"               \
  ".popsection\n"                         \
  "jmp 4f\n"                              \
  ".long %c[signature]\n"                 \
  "4: leaq 3b(%%rip), %%r11\n"            \
  "movq %%r11, %[sequence]\n"             \
  "1: cmpq %[key], %[granted]\n"          \
  "jne 5f\n" instruction                  \
  "\n"                                    \
  "2: movb $1, %[ran]\n"                  \
  "5: movq $0, %[sequence]\n"

namespace cordma::detail::shm {
namespace {

rseq& own_rseq() {
  return *reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
}

}  // namespace

bool has_revocable_writes() {
  return __rseq_size != 0 && static_cast<std::int32_t>(own_rseq().cpu_id) >= 0;
}

// A `rep movsb` that is interrupted keeps its progress in its registers, and so goes on from there.
bool write_while_granted(const word& granted, std::uint64_t key, std::span<const std::byte> from,
                         std::byte* to) {
  const std::byte* source = from.data();
  std::size_t left = from.size();
  bool ran = false;
  asm volatile(CORDMA_WHILE_GRANTED("rep movsb")
               : [ran] "+&q"(ran), [sequence] "=m"(own_rseq().rseq_cs), "+&D"(to), "+&S"(source),
                 "+&c"(left)
               : [granted] "m"(granted), [key] "r"(key), [signature] "i"(RSEQ_SIG)
               : "r11", "cc", "memory");
  return left == 0;
}

std::optional<std::uint64_t> update_while_granted(const word& granted, std::uint64_t key,
                                                  one_sided_kind kind, std::byte* place,
                                                  std::uint64_t operand, std::uint64_t desired) {
  auto& target = *reinterpret_cast<std::uint64_t*>(place);
  bool ran = false;
  if (kind == one_sided_kind::fetch_add) {
    asm volatile(CORDMA_WHILE_GRANTED("lock xaddq %%rax, %[target]")
                 : [ran] "+&q"(ran), [sequence] "=m"(own_rseq().rseq_cs), [target] "+m"(target),
                   "+&a"(operand)
                 : [granted] "m"(granted), [key] "r"(key), [signature] "i"(RSEQ_SIG)
                 : "r11", "cc", "memory");
  } else {
    asm volatile(
        CORDMA_WHILE_GRANTED("lock cmpxchgq %[desired], %[target]")
        : [ran] "+&q"(ran), [sequence] "=m"(own_rseq().rseq_cs), [target] "+m"(target),
          "+&a"(operand)
        : [granted] "m"(granted), [key] "r"(key), [signature] "i"(RSEQ_SIG), [desired] "r"(desired)
        : "r11", "cc", "memory");
  }
  return ran ? std::optional(operand) : std::nullopt;
}

}  // namespace cordma::detail::shm

#undef CORDMA_WHILE_GRANTED
#else

namespace cordma::detail::shm {

bool has_revocable_writes() { return false; }

bool write_while_granted(const word&, std::uint64_t, std::span<const std::byte>, std::byte*) {
  std::abort();
}

std::optional<std::uint64_t> update_while_granted(const word&, std::uint64_t, one_sided_kind,
                                                  std::byte*, std::uint64_t, std::uint64_t) {
  std::abort();
}

}  // namespace cordma::detail::shm

#endif
