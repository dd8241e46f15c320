package differential

import (
	"encoding/json"
	"net/http"
	"slices"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// Discover returns what a server says of each resource and subresource, in its plain discovery and
// in its aggregated one, under names such as "plain apps/v1 deployments/scale".
func Discover(config *rest.Config) (map[string]Answer, error) {
	answers := map[string]Answer{}
	for _, form := range []string{"plain", "aggregated"} {
		client, err := discovery.NewDiscoveryClientForConfig(config)
		if err != nil {
			return nil, err
		}
		client.UseLegacyDiscovery = form == "plain"
		_, lists, err := client.ServerGroupsAndResources()
		if err != nil {
			return nil, err
		}
		for _, list := range lists {
			for _, resource := range list.APIResources {
				// The hash is of upstream's own storage form.
				resource.StorageVersionHash = ""
				slices.Sort(resource.Verbs)
				text, err := json.Marshal(resource)
				if err != nil {
					return nil, err
				}
				answers[form+" "+list.GroupVersion+" "+resource.Name] = Answer{Code: http.StatusOK, Object: text}
			}
		}
	}
	return answers, nil
}
