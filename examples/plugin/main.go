// Command plugin is a scheduler that prefers cheap nodes, for pods with `schedulerName: thrifty`.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-run/proa/scheduler"
	"github.com/proa-run/proa/scheduler/framework"
)

// cheap reads a node's price, in cents an hour, from its label.
type cheap struct{}

func price(node framework.Node) (int64, error) {
	return strconv.ParseInt(node.Object().Labels["example.com/price"], 10, 32)
}

func (cheap) Filter(_ context.Context, _ *framework.Attempt, node framework.Node) error {
	if cents, err := price(node); err != nil || cents < 0 {
		return framework.Reject("node(s) had no price")
	}
	return nil
}

func (cheap) Score(_ context.Context, _ *framework.Attempt, node framework.Node) (int64, error) {
	cents, err := price(node)
	return max(framework.MaxScore-cents, 0), err
}

// CacheKey says that all pods get the same answers.
func (cheap) CacheKey(*corev1.Pod) string { return "" }

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	plugin := scheduler.Plugin("Cheap", func(framework.Setup) (framework.Plugin, error) { return cheap{}, nil })
	if err := scheduler.Run(ctx, config, scheduler.Name("thrifty"), plugin); err != nil {
		log.Fatal(err)
	}
}
