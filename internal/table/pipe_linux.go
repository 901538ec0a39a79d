package table

import (
	"os"

	"golang.org/x/sys/unix"
)

// growPipeBuffer lets a writer run several chunks ahead, where the default of
// 64 KiB makes it and the reader wake each other in turn.
func growPipeBuffer(file *os.File) {
	if conn, err := file.SyscallConn(); err == nil {
		// A file that is no pipe, or a refusal, only leaves things as they were.
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
