//go:build mpi

// MPI's handles are macros whose types differ between libraries, so they stay in C.

#include <mpi.h>

enum { DESCENT_TIMED_OUT = -1 };

int descent_join(int *rank, int *size);
int descent_sum(void *values, int count, int doubles, double timeout);
int descent_gather(void *all, const int *sizes, const int *starts, double timeout);
void descent_abort(int code);
