//go:build mpi

#include "world.h"

#include <sched.h>
#include <signal.h>
#include <time.h>

int descent_join(int *rank, int *size) {
	// UCX takes over signals that the Go runtime must have.
	static struct sigaction saved[32];
	for (int s = 1; s < 32; s++) sigaction(s, NULL, &saved[s]);
	int provided, err = MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
	for (int s = 1; s < 32; s++) sigaction(s, &saved[s], NULL);
	if (err != MPI_SUCCESS) return err;
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	return MPI_Comm_size(MPI_COMM_WORLD, size);
}

// wait_for_request polls, since a blocking call has no time-out and never gives up its core:
// with more ranks than cores, each exchange would take a whole time slice.
static int wait_for_request(int err, MPI_Request *request, double timeout) {
	const struct timespec poll_interval = {0, 50000};
	for (double start = MPI_Wtime(); err == MPI_SUCCESS;) {
		int done;
		if ((err = MPI_Test(request, &done, MPI_STATUS_IGNORE)) != MPI_SUCCESS || done) break;
		double waited = MPI_Wtime() - start;
		if (waited > timeout) return DESCENT_TIMED_OUT;
		if (waited > 0.25) nanosleep(&poll_interval, NULL);
		else sched_yield();
	}
	return err;
}

int descent_sum(void *values, int count, int doubles, double timeout) {
	MPI_Request request;
	MPI_Datatype type = doubles ? MPI_DOUBLE : MPI_FLOAT;
	return wait_for_request(MPI_Iallreduce(MPI_IN_PLACE, values, count, type, MPI_SUM, MPI_COMM_WORLD, &request), &request, timeout);
}

int descent_gather(void *all, const int *sizes, const int *starts, double timeout) {
	MPI_Request request;
	return wait_for_request(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, sizes, starts, MPI_BYTE, MPI_COMM_WORLD, &request), &request, timeout);
}

void descent_abort(int code) { MPI_Abort(MPI_COMM_WORLD, code); }
