//go:build faults

package faults_test

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// failWrites sets a process's RLIMIT_FSIZE to 0, so that the kernel fails its every write to a file.
func failWrites(pid int) (lift func() error, err error) {
	var before unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before); err != nil {
		return nil, err
	}
	lift = func() error { return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil) }
	return lift, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil)
}

// capMemory sets a process's RLIMIT_DATA. A Go program that reaches it dies.
func capMemory(pid int, bytes uint64) error {
	return unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: bytes, Max: bytes}, nil)
}

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes << 10, err
}
