package rules

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Images below smallImage earn a node nothing, and above largeImage for each container no more.
const (
	smallImage = 23 << 20
	largeImage = 1000 << 20
)

// Images prefers the nodes that have the pod's images. An image counts by the share of all nodes
// that have it, so that the first node to pull one does not get every pod.
func Images(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	spec, total := &p.Object.Spec, len(c.Live())
	var present []map[*model.Node]int64
	var key string
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			name := containers[i].Image
			if strings.LastIndex(name, ":") <= strings.LastIndex(name, "/") {
				name += ":latest"
			}
			if sizes := c.Image(name); len(sizes) > 0 {
				present = append(present, sizes)
				key += strconv.Quote(name) + strconv.Itoa(len(sizes))
			}
		}
	}
	if len(present) == 0 {
		return false
	}
	most := int64(largeImage * (len(spec.InitContainers) + len(spec.Containers)))
	key += "/" + strconv.Itoa(total) + "/" + strconv.FormatInt(most, 10)
	c.Gather(model.Shape{Scope: model.NodeOnly, Rule: "images", Key: key}, nodes, out, func(n *model.Node) int32 {
		var sum int64
		for _, sizes := range present {
			sum += int64(float64(sizes[n]) * (float64(len(sizes)) / float64(total)))
		}
		return int32(MaxScore * (min(max(sum, smallImage), most) - smallImage) / (most - smallImage))
	})
	return true
}
