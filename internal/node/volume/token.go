package volume

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

// A token is replaced when this share of its life has passed, or after a day.
const renewAt, oldestToken = 0.8, 24 * time.Hour

// Tokens holds the ServiceAccount tokens of one pod. Its zero value is ready.
type Tokens struct {
	mu   sync.Mutex
	held map[tokenKey]token
}

type tokenKey struct {
	audience string
	seconds  int64
}

type token struct {
	text  string
	renew time.Time
}

// Due returns when Refresh has a token to replace, or zero.
func (t *Tokens) Due() (due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, held := range t.held {
		if due.IsZero() || held.renew.Before(due) {
			due = held.renew
		}
	}
	return due
}

// token returns one that is bound to the pod, and so dies with it.
func (s Set) token(ctx context.Context, wanted *corev1.ServiceAccountTokenProjection) (string, error) {
	t, key := s.Tokens, tokenKey{wanted.Audience, ptr.Deref(wanted.ExpirationSeconds, 3600)}
	t.mu.Lock()
	defer t.mu.Unlock()
	// The wall clock counts, as a token also ages while a laptop sleeps.
	now := s.Now.Round(0)
	if held := t.held[key]; now.Before(held.renew) {
		return held.text, nil
	}
	delete(t.held, key)
	request := &authenticationv1.TokenRequest{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Pod.Namespace, Name: s.Pod.Spec.ServiceAccountName},
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: &key.seconds,
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod.Name, UID: s.Pod.UID},
		},
	}
	if key.audience != "" {
		request.Spec.Audiences = []string{key.audience}
	}
	answer, err := s.Client.Post(ctx, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "token", request)
	if err != nil {
		return "", fmt.Errorf("no token for the ServiceAccount: %w", err)
	}
	issued := answer.(*authenticationv1.TokenRequest).Status
	if t.held == nil {
		t.held = map[tokenKey]token{}
	}
	life := max(issued.ExpirationTimestamp.Sub(now), time.Minute)
	t.held[key] = token{issued.Token, now.Add(min(time.Duration(renewAt*float64(life)), oldestToken))}
	return issued.Token, nil
}

// addToken keeps the file to the pod's user or group, where it is known who that is.
func (p projector) addToken(ctx context.Context, wanted *corev1.ServiceAccountTokenProjection) error {
	text, err := p.token(ctx, wanted)
	if err != nil {
		return err
	}
	var mode *int32
	user := cmp.Or(wanted.User, p.defaults.DefaultUser, soleUser(p.Pod))
	if user != nil || p.group() != unchanged {
		mode = new(int32(0o600))
	}
	p.add(wanted.Path, []byte(text), mode, user)
	return nil
}

// soleUser returns the user that every container is told to run as, or nil.
func soleUser(pod *corev1.Pod) (sole *int64) {
	for m := range lifecycle.Members(pod) {
		if m.Role == lifecycle.Ephemeral {
			continue
		}
		user := cmp.Or(ptr.Deref(m.SecurityContext, corev1.SecurityContext{}).RunAsUser, ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsUser)
		if user == nil || sole != nil && *sole != *user {
			return nil
		}
		sole = user
	}
	return sole
}
