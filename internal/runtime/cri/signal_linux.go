package cri

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The real-time signals as glibc numbers them. systemd's images stop on SIGRTMIN+3.
const (
	sigRTMin = 34
	sigRTMax = 64
)

// stopSignal picks the container's, or else the image's, or else SIGTERM.
func stopSignal(asked api.Signal, ofImage string) (unix.Signal, error) {
	text := cmp.Or(ofImage, "SIGTERM")
	if asked != api.Signal_SIGNAL_RUNTIME_DEFAULT {
		text = strings.NewReplacer("SIGNAL_", "", "PLUS", "+", "MINUS", "-").Replace(asked.String())
	}
	if n := signalNumber(strings.TrimPrefix(strings.ToUpper(text), "SIG")); n >= 1 && n <= sigRTMax {
		return unix.Signal(n), nil
	}
	return 0, invalid("the stop signal %q is unknown", text)
}

// signalNumber returns 0 for an unknown name.
func signalNumber(name string) int {
	for base, n := range map[string]int{"": 0, "RTMIN": sigRTMin, "RTMAX": sigRTMax} {
		if rest, ok := strings.CutPrefix(name, base); ok {
			if offset, err := strconv.Atoi(cmp.Or(rest, "0")); err == nil {
				return n + offset
			}
		}
	}
	aliases := map[string]string{"CLD": "CHLD", "IOT": "ABRT", "POLL": "IO"}
	return int(unix.SignalNum("SIG" + cmp.Or(aliases[name], name)))
}
