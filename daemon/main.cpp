// farheapd.
#include "daemon/program.hpp"
#include "transports/ucx/ucx_transport.hpp"

int main(int argc, char** argv) {
  return farheap::daemon::run_program(argc, argv, farheap::open_ucx_transport);
}
