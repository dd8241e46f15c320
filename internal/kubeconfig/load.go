// Package kubeconfig reads users' kubeconfig files as they were saved, and adds a cluster to one
// without harming the rest of it.
package kubeconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-run/proa/internal/codec"
)

// Load reads one file. Paths in it become absolute.
func Load(path string) (config *clientcmdapi.Config, err error) {
	err = codec.OneDocument(path, func(document []byte) (err error) {
		config, err = clientcmd.Load(document)
		return err
	})
	if errors.Is(err, codec.ErrEmpty) {
		return clientcmdapi.NewConfig(), nil
	}
	if err != nil {
		// What kubectl takes, such as a key that is given twice, is taken.
		var refused error
		if config, refused = clientcmd.LoadFromFile(path); refused != nil || clientcmdapi.IsConfigEmpty(config) {
			return nil, err
		}
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	return config, clientcmd.ResolveLocalPaths(config)
}

// Open returns the configuration of a file, or for "" of kubectl's usual ones.
func Open(path string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader{rules}, overrides)
}

// loader merges files as kubectl does, where the first to give a name wins, but reads them by [Load].
type loader struct {
	*clientcmd.ClientConfigLoadingRules
}

func (l loader) Load() (*clientcmdapi.Config, error) {
	merged := clientcmdapi.NewConfig()
	for _, path := range slices.Backward(l.GetLoadingPrecedence()) {
		config, err := Load(path)
		if errors.Is(err, fs.ErrNotExist) && l.ExplicitPath == "" {
			continue
		} else if err != nil {
			return nil, err
		}
		maps.Copy(merged.Clusters, config.Clusters)
		maps.Copy(merged.AuthInfos, config.AuthInfos)
		maps.Copy(merged.Contexts, config.Contexts)
		merged.CurrentContext = cmp.Or(config.CurrentContext, merged.CurrentContext)
	}
	return merged, nil
}
