/* Each rank sends its number to the next, through the C interface. */
#include <farheap/farheap.h>
#include <stdio.h>
#include <stdlib.h>

static void check(farheap_status status) {
  if (status == FARHEAP_OK) return;
  fprintf(stderr, "%s\n", farheap_last_error());
  exit(1);
}

int main(void) {
  farheap_job* job = NULL;
  void* inbox = NULL;
  void* arrived = NULL;
  check(farheap_join(NULL, &job));
  check(farheap_allocate(job, FARHEAP_HOST, sizeof(int), 0, &inbox));
  check(farheap_allocate(job, FARHEAP_HOST, sizeof(farheap_counter), 0, &arrived));

  const int rank = farheap_rank(job);
  const int size = farheap_size(job);
  check(farheap_put_signal(job, inbox, &rank, sizeof rank, arrived, 1, (rank + 1) % size));
  check(farheap_wait(job, arrived, 1, FARHEAP_FOREVER));
  const int is_right = *(int*)inbox == (rank + size - 1) % size;
  check(farheap_leave(job));
  farheap_close(job);
  return is_right ? 0 : 1;
}
