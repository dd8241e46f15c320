//go:build cgo

package runtime_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// TestRacingCalls lets each pod's calls overtake each other. Any of them may fail, but none may hang or leak.
func TestRacingCalls(t *testing.T) {
	n := startNode(t)
	n.run(t, n.runPod(t, podConfig(t)), guest()) // opens what the runtime keeps open for good
	daemon := n.processes(t, "runtime")[0]
	descriptors := func() int { return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon)))(t)) }
	before := descriptors()

	var calls sync.WaitGroup
	for i := range 12 {
		pod := n.runPod(t, podConfig(t))
		running, created := n.start(t, pod, guest("hang")), must(n.create(t, pod, guest("say done")))(t)
		racers := []func(){
			func() {
				_, _ = n.ExecSync(t.Context(), &api.ExecSyncRequest{ContainerId: running, Cmd: []string{"guest", "hang"}})
			},
			func() { _, _ = n.StartContainer(t.Context(), &api.StartContainerRequest{ContainerId: created}) },
			func() { _, _ = n.create(t, pod, guest()) },
			func() { _, _ = n.RemoveContainer(t.Context(), &api.RemoveContainerRequest{ContainerId: created}) },
			func() {
				_, _ = n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: running, Timeout: 600})
			},
			func() {
				if _, err := n.RemovePodSandbox(t.Context(), &api.RemovePodSandboxRequest{PodSandboxId: pod}); err != nil {
					t.Error(err)
				}
			},
		}
		for j := range racers {
			calls.Go(racers[(i+j)%len(racers)])
		}
	}
	calls.Wait()

	for _, pod := range must(n.ListPodSandbox(t.Context(), &api.ListPodSandboxRequest{}))(t).Items {
		must(n.RemovePodSandbox(t.Context(), &api.RemovePodSandboxRequest{PodSandboxId: pod.Id}))(t)
	}
	equal(t, fmt.Sprint(n.records(), n.traces(t, "pods/*/cgroup.procs")), "[] []")
	eventually(t, "the runtime's descriptors are closed", func() bool { return descriptors() <= before })
}

// TestExecWhileTheContainerDies kills containers at each stage of a command's entry into them.
func TestExecWhileTheContainerDies(t *testing.T) {
	n := startNode(t)
	pod := n.runPod(t, podConfig(t))
	exec := func(id string) {
		_, _ = n.ExecSync(t.Context(), &api.ExecSyncRequest{ContainerId: id, Cmd: []string{"guest"}})
	}
	first := n.start(t, pod, guest("hang"))
	began := time.Now()
	exec(first)
	entry := time.Since(began)

	const stages = 20
	for stage := range time.Duration(stages) {
		id := n.start(t, pod, guest("hang"))
		stopped := make(chan error)
		time.AfterFunc(entry*stage/stages, func() {
			_, err := n.StopContainer(t.Context(), &api.StopContainerRequest{ContainerId: id})
			stopped <- err
		})
		exec(id)
		check(t, <-stopped)
	}
	children := fmt.Sprintf("/proc/%d/task/*/children", n.processes(t, "runtime")[0])
	eventually(t, "the first container is the runtime's only child", func() bool {
		var pids []byte
		for _, list := range must(filepath.Glob(children))(t) {
			some, _ := os.ReadFile(list) // its thread may have ended
			pids = append(pids, some...)
		}
		return len(bytes.Fields(pids)) == 1
	})
}
