package seccomp

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	profiles "github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// decide runs a filter on a call. The machine of package bpf loads words as big-endian.
func decide(t *testing.T, profile *specs.LinuxSeccomp, id uint32, number int, args ...uint64) uint32 {
	t.Helper()
	program, err := Compile(profile)
	if err != nil {
		t.Fatal(err)
	}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	call := make([]byte, 64)
	binary.BigEndian.PutUint32(call[numberAt:], uint32(number))
	binary.BigEndian.PutUint32(call[archAt:], id)
	for i, arg := range args {
		binary.BigEndian.PutUint64(call[argsAt+8*i:], bits.RotateLeft64(arg, 32))
	}
	result, err := machine.Run(call)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(result)
}

func nativeID() uint32 {
	info, _ := arch.GetInfo("")
	return uint32(info.ID)
}

func TestComparisonsAgreeWithGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	value := func() uint64 { return random.Uint64N(3)<<32 | random.Uint64N(3)<<30 }
	for op, holds := range map[specs.LinuxSeccompOperator]func(arg, a, b uint64) bool{
		specs.OpEqualTo: func(x, a, _ uint64) bool { return x == a }, specs.OpNotEqual: func(x, a, _ uint64) bool { return x != a },
		specs.OpLessThan: func(x, a, _ uint64) bool { return x < a }, specs.OpLessEqual: func(x, a, _ uint64) bool { return x <= a },
		specs.OpGreaterThan: func(x, a, _ uint64) bool { return x > a }, specs.OpGreaterEqual: func(x, a, _ uint64) bool { return x >= a },
		specs.OpMaskedEqual: func(x, a, b uint64) bool { return x&a == b&a },
	} {
		for range 300 {
			x, y, a, b := value(), random.Uint64N(2), value(), value()
			profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{{
				Names: []string{"read", "write"}, Action: specs.ActAllow,
				Args: []specs.LinuxSeccompArg{{Index: 0, Op: op, Value: a, ValueTwo: b}, {Index: 1, Op: specs.OpEqualTo, Value: 1}},
			}}}
			if got := decide(t, profile, nativeID(), unix.SYS_WRITE, x, y) == unix.SECCOMP_RET_ALLOW; got != (holds(x, a, b) && y == 1) {
				t.Fatalf("%#x %s %#x, %#x and %d == 1: allowed is %v", x, op, a, b, y, got)
			}
		}
	}
}

func TestTheDefaultProfile(t *testing.T) {
	profile, err := profiles.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	if err != nil {
		t.Fatal(err)
	}
	const refused = unix.SECCOMP_RET_ERRNO
	for name, c := range map[string][2]uint32{
		"read":                 {decide(t, profile, nativeID(), unix.SYS_READ), unix.SECCOMP_RET_ALLOW},
		"fork":                 {decide(t, profile, nativeID(), unix.SYS_CLONE, uint64(unix.SIGCHLD)), unix.SECCOMP_RET_ALLOW},
		"a user namespace":     {decide(t, profile, nativeID(), unix.SYS_CLONE, unix.CLONE_NEWUSER), refused | uint32(unix.EPERM)},
		"a call of the future": {decide(t, profile, nativeID(), 2000), refused | uint32(unix.ENOSYS)},
		"another architecture": {decide(t, profile, unix.AUDIT_ARCH_MIPS, 0), unix.SECCOMP_RET_KILL_PROCESS},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %#x, want %#x", name, c[0], c[1])
		}
	}
}

func TestWhatCannotBeEnforcedIsRefused(t *testing.T) {
	if _, err := Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActNotify}); err == nil || !strings.Contains(err.Error(), "SCMP_ACT_NOTIFY") {
		t.Errorf("got %v", err)
	}
}
