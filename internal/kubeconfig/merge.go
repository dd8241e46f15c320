package kubeconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"
	yamltree "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
)

// mark is the extension that says which data directory a context came from. Only such a one is ever replaced.
const mark = "proa.run/data-dir"

var sections = []string{"clusters", "users", "contexts"}

// Entry is a cluster, a user and a context of one name.
type Entry struct {
	Name, DataDir string
	// Config holds them, under any names, as its current context. Without it the entry is removed.
	Config *clientcmdapi.Config
	// Use makes it the current context. It also becomes that where there is none.
	Use bool
}

// Named returns the entry as a configuration of its own.
func (e Entry) Named() (*clientcmdapi.Config, error) {
	from := e.Config.Contexts[e.Config.CurrentContext]
	if from == nil || e.Config.Clusters[from.Cluster] == nil || e.Config.AuthInfos[from.AuthInfo] == nil {
		return nil, errors.New("the cluster's own kubeconfig is not whole: a start of the server writes it anew")
	}
	origin, _ := json.Marshal(map[string]string{"path": e.DataDir})
	named := clientcmdapi.NewConfig()
	named.Clusters[e.Name], named.AuthInfos[e.Name], named.CurrentContext = e.Config.Clusters[from.Cluster], e.Config.AuthInfos[from.AuthInfo], e.Name
	named.Contexts[e.Name] = &clientcmdapi.Context{Cluster: e.Name, AuthInfo: e.Name, Extensions: map[string]runtime.Object{mark: &runtime.Unknown{Raw: origin}}}
	return named, nil
}

// into returns the text of a file with the entry. Its comments, its order and fields that we do not know all stay.
func (e Entry) into(text []byte, before *clientcmdapi.Config) ([]byte, error) {
	if err := e.mayReplace(before); err != nil {
		return nil, err
	}
	documents, root, err := parse(text)
	if err != nil {
		return nil, err
	}
	own, err := e.tree(before.Contexts[e.Name])
	if err != nil {
		return nil, err
	}
	for _, section := range sections {
		list := member(root, section)
		if list.Kind != yamltree.SequenceNode || len(list.Content) == 0 {
			list.Kind, list.Tag, list.Value, list.Style = yamltree.SequenceNode, "", "", 0
		}
		list.Content = slices.DeleteFunc(list.Content, func(item *yamltree.Node) bool {
			return item.Kind == yamltree.MappingNode && member(item, "name").Value == e.Name
		})
		list.Content = append(list.Content, member(own, section).Content...)
	}
	switch current := member(root, "current-context"); {
	case e.Config == nil && before.CurrentContext == e.Name:
		current.SetString("")
	case e.Config != nil && (e.Use || before.CurrentContext == ""):
		current.SetString(e.Name)
	}
	var out bytes.Buffer
	encoder := yamltree.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	for _, document := range documents {
		err = errors.Join(err, encoder.Encode(document))
	}
	err = errors.Join(err, encoder.Close())
	return out.Bytes(), err
}

func (e Entry) mayReplace(config *clientcmdapi.Config) error {
	context := config.Contexts[e.Name]
	if context == nil && config.Clusters[e.Name] == nil && config.AuthInfos[e.Name] == nil {
		if e.Config == nil {
			return fmt.Errorf("it has nothing named %q", e.Name)
		}
		return nil
	}
	if origin, ok := ptr.Deref(context, clientcmdapi.Context{}).Extensions[mark].(*runtime.Unknown); !ok || gjson.GetBytes(origin.Raw, "path").Str != e.DataDir {
		return fmt.Errorf("it has a context, cluster or user named %q that is not from %s: choose another with --name", e.Name, e.DataDir)
	}
	for name, other := range config.Contexts {
		if e.Config == nil && name != e.Name && (other.Cluster == e.Name || other.AuthInfo == e.Name) {
			return fmt.Errorf("its context %q uses the cluster or the user %q: delete that first", name, e.Name)
		}
	}
	return nil
}

// tree returns the entry as YAML, with the namespace that the user has chosen for its former context.
func (e Entry) tree(former *clientcmdapi.Context) (*yamltree.Node, error) {
	if e.Config == nil {
		return &yamltree.Node{Kind: yamltree.MappingNode}, nil
	}
	named, err := e.Named()
	if err != nil {
		return nil, err
	}
	if former != nil {
		named.Contexts[e.Name].Namespace = former.Namespace
	}
	text, err := clientcmd.Write(*named)
	if err != nil {
		return nil, err
	}
	_, root, err := parse(text)
	return root, err
}

// parse returns a file's documents, and the mapping of the one that is not empty. That is put first, since kubectl reads no other.
func parse(text []byte) (documents []*yamltree.Node, root *yamltree.Node, err error) {
	for decoder := yamltree.NewDecoder(bytes.NewReader(text)); ; {
		document := &yamltree.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, err
		}
		if root == nil && document.Content[0].Kind == yamltree.MappingNode {
			root, documents = document.Content[0], slices.Insert(documents, 0, document)
		} else {
			documents = append(documents, document)
		}
	}
	if root == nil {
		root = &yamltree.Node{Kind: yamltree.MappingNode}
		member(root, "apiVersion").SetString("v1")
		member(root, "kind").SetString("Config")
		documents = slices.Insert(documents, 0, root)
	}
	root.Style = 0 // kubectl takes what begins with a brace for JSON
	return documents, root, nil
}

// member returns the value of a key, which it adds if need be.
func member(mapping *yamltree.Node, key string) *yamltree.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	name, value := &yamltree.Node{}, &yamltree.Node{}
	name.SetString(key)
	value.SetString("")
	mapping.Content = append(mapping.Content, name, value)
	return value
}
