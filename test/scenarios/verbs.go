package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// holdFor is how long `hold` watches, at least, for something that must not happen.
const holdFor = 500 * time.Millisecond

type verb func(p *player, ctx context.Context, words []string, body string) error

var verbs = map[string]verb{
	"create":   (*player).create,
	"patch":    patcher(),
	"status":   patcher("status"),
	"delete":   (*player).delete,
	"evict":    (*player).evict,
	"expect":   (*player).expect,
	"hold":     (*player).hold,
	"remember": (*player).remember,
	"pass":     (*player).pass,

	"node":    (*player).node,
	"silence": (*player).silence,
	"bind":    playing(nil),
	"ready":   playing(becomeReady),
	"unready": playing(becomeUnready),
	"finish":  playing(exit("0")),
	"fail":    playing(exit("1")),
	"remove":  (*player).remove,
	"play":    (*player).play,
}

// refuse runs other verbs, so the table cannot name it while it is being initialised.
func init() { verbs["refuse"] = (*player).refuse }

func (p *player) create(ctx context.Context, _ []string, body string) error {
	for document := range strings.SplitSeq(body, "\n---\n") {
		obj := &object{}
		if err := yaml.Unmarshal([]byte(document), obj); err != nil {
			return err
		}
		api, err := p.resourceOf(obj.GroupVersionKind(), cmp.Or(obj.GetNamespace(), p.namespace))
		if err != nil {
			return err
		}
		if _, err := api.Create(ctx, obj, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
			return err
		}
	}
	return nil
}

func patcher(subresource ...string) verb {
	return func(p *player, ctx context.Context, words []string, body string) error {
		patch, err := yaml.YAMLToJSON([]byte(body))
		if err != nil {
			return err
		}
		return p.each(ctx, words, func(api dynamic.ResourceInterface, obj *object, _ map[string]string) error {
			_, err := api.Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresource...)
			return err
		})
	}
}

func (p *player) delete(ctx context.Context, words []string, _ string) error {
	return p.each(ctx, words, func(api dynamic.ResourceInterface, obj *object, options map[string]string) error {
		policy := metav1.DeletionPropagation(cmp.Or(options["cascade"], string(metav1.DeletePropagationBackground)))
		return api.Delete(ctx, obj.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy})
	})
}

func (p *player) evict(ctx context.Context, words []string, _ string) error {
	return p.each(ctx, words, func(_ dynamic.ResourceInterface, pod *object, _ map[string]string) error {
		// client-go would retry a refusal that says when to come back.
		return p.typed.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(pod.GetName()).SubResource("eviction").
			MaxRetries(0).Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: pod.GetName()}}).Do(ctx).Error()
	})
}

func (p *player) remove(ctx context.Context, words []string, _ string) error {
	return p.each(ctx, words, func(api dynamic.ResourceInterface, obj *object, _ map[string]string) error {
		return removeNow(ctx, api, obj)
	})
}

func removeNow(ctx context.Context, api dynamic.ResourceInterface, obj *object) error {
	err := api.Delete(ctx, obj.GetName(), metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(obj.GetUID()))})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func (p *player) refuse(ctx context.Context, words []string, body string) error {
	if len(words) < 2 || verbs[words[1]] == nil {
		return errors.New("want: refuse CODE STEP")
	}
	err := verbs[words[1]](p, ctx, words[2:], body)
	if err == nil {
		return errors.New("it was allowed")
	}
	var refusal *apierrors.StatusError
	if errors.As(err, &refusal) && strconv.Itoa(int(refusal.ErrStatus.Code)) == words[0] {
		return nil
	}
	return err
}

func (p *player) expect(ctx context.Context, words []string, _ string) error {
	s, err := parseSelection(words)
	if err != nil {
		return err
	}
	return await(ctx, func() error { return p.check(ctx, s) })
}

func (p *player) hold(ctx context.Context, words []string, _ string) error {
	s, err := parseSelection(words)
	if err != nil {
		return err
	}
	if err := p.expect(ctx, words, ""); err != nil {
		return err
	}
	for range holdFor / glance {
		time.Sleep(glance)
		if err := p.check(ctx, s); err != nil {
			return fmt.Errorf("it did not last: %w", err)
		}
	}
	return nil
}

func (p *player) remember(ctx context.Context, words []string, _ string) error {
	if len(words) < 4 || words[2] != "of" {
		return errors.New("want: remember NAME FIELD of SELECTION")
	}
	return p.each(ctx, words[3:], func(_ dynamic.ResourceInterface, obj *object, _ map[string]string) error {
		p.variables["$"+words[0]] = lookUp(obj.Object, parsePath(words[1]))
		return nil
	})
}

// pass moves time in slices, so that the nodes' heartbeats keep up with it.
func (p *player) pass(ctx context.Context, words []string, _ string) error {
	left, err := time.ParseDuration(strings.Join(words, ""))
	for ; left > 0 && err == nil; left -= heartbeat {
		p.Pass(min(left, heartbeat))
		err = p.beat(ctx)
	}
	return err
}
