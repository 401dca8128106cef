// The entry point of farheapd.
#include "daemon/app/program.hpp"
#include "transports/factory/open_transport.hpp"

int main(int argc, char** argv) { return farheap::daemon::run_program(argc, argv, farheap::open_transport); }
