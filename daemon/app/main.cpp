// farheapd.
#include "daemon/app/program.hpp"

int main(int argc, char** argv) { return farheap::daemon::run_program(argc, argv, farheap::open_transport); }
