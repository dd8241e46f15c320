package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// NodeOf returns the node whose agent a user is.
func NodeOf(u registry.User) (name string, isNode bool) {
	name, isNode = strings.CutPrefix(u.Username, "system:node:")
	return name, isNode && slices.Contains(u.Groups, user.NodesGroup)
}

const (
	// Agents is the group of proa's own agents, which also run a node's network.
	Agents = "proa:agents"
	// Joiners is the group of the tokens that `proa token create` makes.
	Joiners = "system:bootstrappers:proa-nodes"
)

// agentMay holds what proa's agent needs beyond a kubelet.
func agentMay(a Access) bool {
	node, isNode := NodeOf(a.User)
	isAgent, reads := isNode && slices.Contains(a.User.Groups, Agents), slices.Contains([]string{"get", "list", "watch"}, a.Verb)
	switch a.FullResource() + "." + a.Group {
	case ".":
		return a.Path == "/proa/join" && (isAgent || slices.Contains(a.User.Groups, Joiners)) || isAgent && strings.HasPrefix(a.Path, "/proa/agent/")
	case "nodes.", "endpointslices.discovery.k8s.io":
		return isAgent && reads
	case "events.": // to count one that repeats
		return isAgent && a.Verb == "get"
	case "leases.coordination.k8s.io":
		return isAgent && reads && a.Namespace == corev1.NamespaceNodeLease && a.Name == node
	}
	return false
}

// anyNode is the verbs that every agent has, by resource and group. The admission plugin
// NodeRestriction keeps its writes to its own node.
var anyNode = map[string]string{
	"nodes": "create update patch", "nodes/status": "update patch",
	"pods": "create delete", "pods/status": "update patch", "pods/eviction": "create",
	"events": "create update patch", "events.events.k8s.io": "create update patch",
	"services": "get list watch", "endpoints": "get",
	"csidrivers.storage.k8s.io": "get list watch", "runtimeclasses.node.k8s.io": "get list watch",
	"clustertrustbundles.certificates.k8s.io":        "get list watch",
	"certificatesigningrequests.certificates.k8s.io": "create get list watch",
	"tokenreviews.authentication.k8s.io":             "create",
	"subjectaccessreviews.authorization.k8s.io":      "create", "localsubjectaccessreviews.authorization.k8s.io": "create",
}

// Nodes returns the authorizer that lets an agent reach only what its own pods need. c must be local.
func Nodes(c client.Interface) Authorizer {
	return func(_ context.Context, a Access) Decision {
		node, isNode := NodeOf(a.User)
		if (isNode || a.Resource == "") && agentMay(a) {
			return Decision{Allowed: true}
		}
		if !isNode || node == "" || a.Resource == "" {
			return Decision{}
		}
		if nodeMay(c, node, a) {
			return Decision{Allowed: true}
		}
		return Decision{Reason: fmt.Sprintf("neither the node %q nor any of its pods needs that", node)}
	}
}

func nodeMay(c client.Interface, node string, a Access) bool {
	resource := a.FullResource()
	if a.Group != "" {
		resource += "." + a.Group
	}
	is := func(verbs string) bool { return slices.Contains(strings.Fields(verbs), a.Verb) }
	key := client.Key{Namespace: a.Namespace, Name: a.Name}
	needed := func(resource string) bool { return a.Name != "" && needs(c, node, reference{resource, key}) }
	onNode := slices.ContainsFunc(a.Fields, func(term fields.Requirement) bool {
		return term.Field == "spec.nodeName" && term.Operator != selection.NotEquals && term.Value == node
	})
	if is(anyNode[resource]) {
		return true
	}
	switch resource {
	case "nodes":
		return is("get list watch") && a.Name == node
	case "pods":
		pod, exists := client.For[*corev1.Pod](c).Get(key)
		return is("list watch") && onNode || is("get list watch") && exists && pod.Spec.NodeName == node
	case "secrets", "configmaps":
		return is("get list watch") && needed(resource)
	case "serviceaccounts", "persistentvolumeclaims", "persistentvolumes", "resourceclaims.resource.k8s.io":
		return is("get") && needed(a.Resource)
	case "persistentvolumeclaims/status":
		return is("update patch") && needed(a.Resource)
	case "serviceaccounts/token":
		return is("create") && needed(a.Resource)
	case "volumeattachments.storage.k8s.io":
		attachment, exists := client.For[*storagev1.VolumeAttachment](c).Get(key)
		return is("get") && exists && attachment.Spec.NodeName == node
	case "leases.coordination.k8s.io":
		return a.Namespace == corev1.NamespaceNodeLease && (is("create") || is("get update patch delete") && a.Name == node)
	case "csinodes.storage.k8s.io":
		return is("create") || is("get update patch delete") && a.Name == node
	case "resourceslices.resource.k8s.io":
		return is("list watch deletecollection") && onNode
	}
	return false
}
