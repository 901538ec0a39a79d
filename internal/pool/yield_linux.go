package pool

import "syscall"

// yieldThread lets another thread run on this core, if one is waiting for it.
func yieldThread() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
