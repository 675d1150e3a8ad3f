// What the sources of //:libfabric need besides. Its public header does not.
#pragma once

#if !__has_include(<rdma/fabric.h>)
#error "cordma's target //:libfabric needs the headers of libfabric: install libfabric-dev"
#endif
