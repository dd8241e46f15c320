package httpapi

import (
	"fmt"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	optionscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/registry"
	"github.com/proa-run/proa/internal/store"
)

// maxSelectorBytes bounds a label or field selector, which every candidate is matched against.
const maxSelectorBytes = 32 << 10

// readQuery fills options from the URL.
func (c *call) readQuery(options runtime.Object) error {
	if err := optionscheme.ParameterCodec.DecodeParameters(c.query, metav1.SchemeGroupVersion, options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func invalidOptions(kind string, wrong field.ErrorList) error {
	if len(wrong) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", wrong)
}

// registryRequest returns the call as the registry sees it.
func (c *call) registryRequest() *registry.Request {
	c.request.User, c.request.Key = c.User, store.Key{Namespace: c.Namespace, Name: c.Name}
	if e := c.endpoint; e != nil && e.Kind.Custom != nil && e.Kind.Custom.Deprecation != "" {
		c.request.Warnings = append(c.request.Warnings, e.Kind.Custom.Deprecation)
	}
	return &c.request
}

// writeRequest is registryRequest with the options that all writes share.
func (c *call) writeRequest(dryRun []string, manager, fieldValidation string) *registry.Request {
	if manager == "" {
		manager = managerOf(c.r.UserAgent())
	}
	c.request.DryRun, c.request.Manager, c.request.FieldValidation = len(dryRun) > 0, manager, fieldValidation
	return c.registryRequest()
}

// managerOf names a field manager for a client that names none.
func managerOf(userAgent string) string {
	program, _, _ := strings.Cut(userAgent, "/")
	program = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, program)
	return strings.ToValidUTF8(program[:min(len(program), metavalidation.FieldManagerMaxLength)], "")
}

func (c *call) listOptions() (options registry.ListOptions, err error) {
	for _, name := range []string{"labelSelector", "fieldSelector"} {
		if len(c.query.Get(name)) > maxSelectorBytes {
			return options, apierrors.NewBadRequest(fmt.Sprintf("the %s is longer than %d KiB", name, maxSelectorBytes>>10))
		}
	}
	if err := c.readQuery(&options); err != nil {
		return options, err
	}
	if c.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(store.NameField, c.Name)
	}
	options.Watch = c.Verb == "watch"
	// The library's switch is for streaming lists, which are always on here.
	internalversion.SetListOptionsDefaults(&options, true)
	return options, invalidOptions("ListOptions", listvalidation.ValidateListOptions(&options, true))
}

// deleteOptions reads the body, or else the URL.
func (c *call) deleteOptions() (options metav1.DeleteOptions, err error) {
	body, err := c.body()
	if err != nil {
		return options, err
	}
	if len(body) == 0 {
		err = c.readQuery(&options)
	} else {
		err = c.decodeDeleteOptions(body, &options)
	}
	if err != nil {
		return options, err
	}
	// A dry run that the URL asks for holds whatever the body says.
	if len(options.DryRun) == 0 {
		options.DryRun = c.query["dryRun"]
	}
	return options, invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(&options))
}

func (c *call) decodeDeleteOptions(body []byte, options *metav1.DeleteOptions) error {
	format, err := c.bodyFormat()
	if err != nil {
		return err
	}
	if _, err := codec.Decode(format, body, options); err != nil {
		return apierrors.NewBadRequest("the body cannot be read as DeleteOptions: " + err.Error())
	}
	if options.Kind != "" && options.Kind != "DeleteOptions" {
		return apierrors.NewBadRequest(fmt.Sprintf("the body of a delete must be DeleteOptions, not %q", options.Kind))
	}
	return nil
}
