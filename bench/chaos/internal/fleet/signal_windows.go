package fleet

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func terminate(*os.Process) error { return errors.ErrUnsupported }

func freeze(p *os.Process, frozen bool) error {
	name := "NtResumeProcess"
	if frozen {
		name = "NtSuspendProcess"
	}
	return withHandle(p, windows.PROCESS_SUSPEND_RESUME, func(h windows.Handle) error {
		if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc(name).Call(uintptr(h)); status != 0 {
			return windows.NTStatus(status)
		}
		return nil
	})
}

func withHandle(p *os.Process, access uint32, use func(windows.Handle) error) error {
	h, err := windows.OpenProcess(access, false, uint32(p.Pid))
	if err != nil {
		return err
	}
	return errors.Join(use(h), windows.CloseHandle(h))
}
