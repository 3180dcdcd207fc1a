/* Stands in for the C library's two ways to sync a file. Each waits, and then really syncs. */

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    struct timespec left = {0, ADDED_NANOSECONDS};
    while (nanosleep(&left, &left) == -1 && errno == EINTR) {
    }
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
