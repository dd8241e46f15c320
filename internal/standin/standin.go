// Package standin plays the programs that controller-runtime's envtest starts, so that a suite runs
// on proa without a change.
package standin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/proa-run/proa/internal/cluster"
)

// Command is the hidden subcommand of `proa envtest` that the stand-ins run.
const Command = "play"

// Install fills a folder for KUBEBUILDER_ASSETS with scripts that run a program.
func Install(dir, program string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	const head = "#!/bin/sh\n# A stand-in, written by `proa envtest`.\n"
	scripts := map[string]string{"etcd": "envtest " + Command + " etcd", "kube-apiserver": "envtest " + Command + " kube-apiserver", "kubectl": "kubectl"}
	for name := range scripts {
		if text, err := os.ReadFile(filepath.Join(dir, name)); err == nil && !strings.HasPrefix(string(text), head) {
			return fmt.Errorf("%s has a %s already, which is no stand-in: choose another folder", dir, name)
		}
	}
	quoted := "'" + strings.ReplaceAll(program, "'", `'\''`) + "'"
	for name, args := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "%sexec %s %s \"$@\"\n", head, quoted, args), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Flags returns a set that passes over the flags which it does not know.
func Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("stand-in", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	return flags
}

// Etcd only says that it is healthy, since proa has its own inside.
func Etcd(ctx context.Context, args []string) error {
	flags := Flags()
	listen := flags.String("listen-client-urls", "", "")
	if err := flags.Parse(args); err != nil {
		return unlessHelp(err)
	}
	address, err := url.Parse(*listen)
	if err != nil || address.Host == "" {
		return errors.New("--listen-client-urls must be a URL")
	}
	server := &http.Server{Addr: address.Host, ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"health":"true"}`)
	})}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// unlessHelp lets envtest look for flags in a program's help.
func unlessHelp(err error) error {
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	}
	return err
}

// APIServer runs the API alone. flags holds those that proa shares with upstream, bound to config.
func APIServer(ctx context.Context, flags *pflag.FlagSet, config *cluster.Config, args []string) (err error) {
	host, port := flags.String("bind-address", "127.0.0.1", ""), flags.String("secure-port", "6443", "")
	certificates, services := flags.String("cert-dir", "", ""), flags.String("service-cluster-ip-range", "10.0.0.0/24", "")
	disabled := flags.StringSlice("disable-admission-plugins", nil, "")
	if err := flags.Parse(args); err != nil {
		return unlessHelp(err)
	}
	if config.ServiceCIDR, err = netip.ParsePrefix(*services); err != nil {
		return fmt.Errorf("--service-cluster-ip-range: %w", err)
	}
	if config.DataDir, err = os.MkdirTemp("", "proa-envtest-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.DataDir)) }()
	// No pod gets an address, so this range only has to stay clear of the Services'.
	config.PodCIDR = netip.MustParsePrefix("198.18.0.0/16")
	config.Listen, config.Disable = net.JoinHostPort(*host, *port), append([]string{"scheduler", "controllers", "nodes"}, *disabled...)
	config.Security.CertificateFile, config.Security.KeyFile = filepath.Join(*certificates, "apiserver.crt"), filepath.Join(*certificates, "apiserver.key")
	config.Log = slog.Default()
	c, err := cluster.Start(ctx, *config)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return c.Stop()
}
