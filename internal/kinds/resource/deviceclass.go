package resource

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// DeviceClass names a sort of device that claims can ask for.
func DeviceClass() *kinds.Kind {
	type class = *resourcev1.DeviceClass
	return kinds.Define(names("DeviceClass", "deviceclasses", false), kinds.Rules[class]{
		Traits: kinds.Traits{DeleteReturnsObject: true},
		Default: func(c class) {
			for _, config := range c.Spec.Config {
				defaultConfiguration(config.DeviceConfiguration)
			}
		},
		Generation: kinds.SpecChanged[class],
		Validate:   check.Rule(validateClass),
		Warn:       check.KindNotActedOn[class](unused),
		Columns:    cell.Named[class](),
	})
}

func validateClass(root check.Field, class, _ *resourcev1.DeviceClass) {
	spec := root.Child("spec")
	validateSelectors(spec.Child("selectors"), class.Spec.Selectors)
	for at, config := range limited(spec.Child("config"), class.Spec.Config, resourcev1.DeviceConfigMaxSize) {
		validateConfiguration(at, config.DeviceConfiguration)
	}
	if name := class.Spec.ExtendedResourceName; name != nil && !check.IsExtendedResource(corev1.ResourceName(*name)) {
		spec.Child("extendedResourceName").Invalid(*name, "must have the form DOMAIN/NAME, outside kubernetes.io")
	}
}
