package seccomp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"k8s.io/utils/ptr"
)

// Where a filter finds the parts of a call. Every architecture here is little-endian.
const numberAt, archAt, argsAt = 0, 4, 16

var architectures = map[specs.Arch]*arch.Info{
	specs.ArchX86_64: arch.X86_64, specs.ArchX86: arch.I386, specs.ArchAARCH64: arch.AARCH64, specs.ArchARM: arch.ARM,
}

type code = []bpf.Instruction

// Compile returns the filter of a profile. A call of an architecture that the profile does not list
// kills its process. One that is newer than all known calls, and not allowed by default, gets ENOSYS,
// so that a C library falls back on an older one.
func Compile(profile *specs.LinuxSeccomp) ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	targets := []*arch.Info{native}
	for _, name := range profile.Architectures {
		if info := architectures[name]; info != nil && !slices.Contains(targets, info) {
			targets = append(targets, info)
		}
	}
	program := code{load(archAt)}
	for _, target := range targets {
		section, err := compileFor(target, profile)
		if err != nil {
			return nil, err
		}
		program = slices.Concat(program, code{bpf.JumpIf{Val: uint32(target.ID), SkipTrue: 1}, bpf.Jump{Skip: uint32(len(section))}}, section)
	}
	if program = append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}); len(program) > unix.BPF_MAXINSNS {
		return nil, fmt.Errorf("it takes %d instructions, and the kernel allows %d", len(program), unix.BPF_MAXINSNS)
	}
	return program, nil
}

// Encode returns a filter as the kernel takes it.
func Encode(program []bpf.Instruction) ([]byte, error) {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

func compileFor(target *arch.Info, profile *specs.LinuxSeccomp) (code, error) {
	fallback, err := verdict(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	// A rule that names arguments is the more particular, and so comes before one that does not.
	var particular, general code
	for _, rule := range profile.Syscalls {
		action, err := verdict(rule.Action, rule.ErrnoRet)
		if err != nil {
			return nil, err
		}
		tests, err := alternatives(rule.Args, action)
		if err != nil {
			return nil, err
		}
		for _, name := range rule.Names {
			number, known := target.SyscallNames[name]
			if known && len(tests) == 0 {
				general = append(general, bpf.JumpIf{Val: uint32(number), SkipFalse: 1}, action)
			} else if known {
				for _, test := range tests {
					particular = slices.Concat(particular, code{bpf.JumpIf{Val: uint32(number), SkipFalse: uint8(len(test))}}, test, code{load(numberAt)})
				}
			}
		}
	}
	unknown := uint32(slices.Max(slices.Collect(maps.Keys(target.SyscallNumbers))))
	if profile.DefaultAction == specs.ActAllow || profile.DefaultAction == specs.ActLog {
		unknown = 1<<30 - 1 // above lie x32's numbers, by which a forbidden call could be made after all
	}
	return slices.Concat(code{load(numberAt)}, particular, general, code{
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: unknown, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}, fallback,
	}), nil
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func verdict(action specs.LinuxSeccompAction, errno *uint) (bpf.Instruction, error) {
	number := uint32(ptr.Deref(errno, uint(unix.EPERM))) & unix.SECCOMP_RET_DATA
	value, known := map[specs.LinuxSeccompAction]uint32{
		specs.ActAllow: unix.SECCOMP_RET_ALLOW, specs.ActLog: unix.SECCOMP_RET_LOG, specs.ActTrap: unix.SECCOMP_RET_TRAP,
		specs.ActErrno: unix.SECCOMP_RET_ERRNO | number, specs.ActTrace: unix.SECCOMP_RET_TRACE | number,
		specs.ActKill: unix.SECCOMP_RET_KILL_THREAD, specs.ActKillThread: unix.SECCOMP_RET_KILL_THREAD,
		specs.ActKillProcess: unix.SECCOMP_RET_KILL_PROCESS,
	}[action]
	if !known {
		return nil, fmt.Errorf("the action %q is not supported", action)
	}
	return bpf.RetConstant{Val: value}, nil
}

// alternatives returns code that ends in action if the conditions hold, and else runs off its end.
// As in runc, conditions must all hold, unless two are on one argument: then any will do.
func alternatives(conditions []specs.LinuxSeccompArg, action bpf.Instruction) (tests []code, err error) {
	var groups [][]specs.LinuxSeccompArg
	seen := map[uint]bool{}
	for _, c := range conditions {
		if c.Index > 5 {
			return nil, fmt.Errorf("no call has an argument %d", c.Index)
		}
		seen[c.Index], groups = true, append(groups, []specs.LinuxSeccompArg{c})
	}
	if len(conditions) > 0 && len(seen) == len(conditions) {
		groups = [][]specs.LinuxSeccompArg{conditions}
	}
	for _, group := range groups {
		test := code{action}
		for _, c := range group {
			if test, err = guard(c, test); err != nil {
				return nil, err
			}
		}
		tests = append(tests, test)
	}
	return tests, nil
}

// guard returns code that runs then only if c holds. It compares 64 bits in halves, the upper first.
func guard(c specs.LinuxSeccompArg, then code) (code, error) {
	low, high := load(argsAt+8*uint32(c.Index)), load(argsAt+8*uint32(c.Index)+4)
	lower, upper, n := uint32(c.Value), uint32(c.Value>>32), uint8(len(then))
	ordered := func(strictly, lastly bpf.JumpTest) code {
		return code{
			high, bpf.JumpIf{Cond: strictly, Val: upper, SkipTrue: 3}, bpf.JumpIf{Val: upper, SkipFalse: n + 2},
			low, bpf.JumpIf{Cond: lastly, Val: lower, SkipFalse: n},
		}
	}
	test, known := map[specs.LinuxSeccompOperator]code{
		specs.OpEqualTo:  {high, bpf.JumpIf{Val: upper, SkipFalse: n + 2}, low, bpf.JumpIf{Val: lower, SkipFalse: n}},
		specs.OpNotEqual: {high, bpf.JumpIf{Val: upper, SkipFalse: 2}, low, bpf.JumpIf{Val: lower, SkipTrue: n}},
		specs.OpMaskedEqual: {
			high, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: upper}, bpf.JumpIf{Val: uint32(c.ValueTwo>>32) & upper, SkipFalse: n + 3},
			low, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: lower}, bpf.JumpIf{Val: uint32(c.ValueTwo) & lower, SkipFalse: n},
		},
		specs.OpGreaterThan:  ordered(bpf.JumpGreaterThan, bpf.JumpGreaterThan),
		specs.OpGreaterEqual: ordered(bpf.JumpGreaterThan, bpf.JumpGreaterOrEqual),
		specs.OpLessThan:     ordered(bpf.JumpLessThan, bpf.JumpLessThan),
		specs.OpLessEqual:    ordered(bpf.JumpLessThan, bpf.JumpLessOrEqual),
	}[c.Op]
	if !known {
		return nil, fmt.Errorf("the comparison %q is not known", c.Op)
	}
	return slices.Concat(test, then), nil
}
