package accounts

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// FillTokenSecrets returns the part that puts a token into each Secret that asks for one, and
// deletes the Secret with its account.
func FillTokenSecrets(issue func(*corev1.ServiceAccount, *corev1.Secret) (string, error), rootCA []byte) loop.Start {
	return func(ctx context.Context, env *loop.Env) error {
		secrets, accounts := client.For[*corev1.Secret](env.Client), client.For[*corev1.ServiceAccount](env.Client)
		work := loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
			secret, ok := secrets.Get(key)
			if !ok || secret.Type != corev1.SecretTypeServiceAccountToken {
				return nil
			}
			account, err := accounts.Fetch(ctx, client.Key{Namespace: key.Namespace, Name: secret.Annotations[corev1.ServiceAccountNameKey]})
			if uid := secret.Annotations[corev1.ServiceAccountUIDKey]; apierrors.IsNotFound(err) || err == nil && uid != "" && uid != string(account.UID) {
				return secrets.Delete(ctx, secret, metav1.DeleteOptions{})
			}
			if err != nil || len(secret.Data[corev1.ServiceAccountTokenKey]) > 0 && bytes.Equal(secret.Data[corev1.ServiceAccountRootCAKey], rootCA) {
				return err
			}
			token, err := issue(account, secret)
			if err != nil {
				return err
			}
			if secret = secret.DeepCopy(); secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			if len(secret.Data[corev1.ServiceAccountTokenKey]) == 0 {
				secret.Data[corev1.ServiceAccountTokenKey] = []byte(token)
			}
			secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
			secret.Data[corev1.ServiceAccountRootCAKey], secret.Data[corev1.ServiceAccountNamespaceKey] = rootCA, []byte(key.Namespace)
			_, err = secrets.Update(ctx, secret)
			return err
		})
		work.Start(ctx, 1)
		ofTokens := fields.OneTermEqualSelector("type", string(corev1.SecretTypeServiceAccountToken))
		if err := secrets.WatchEach(ctx, client.Query{Fields: ofTokens}, func(s *corev1.Secret) { work.Add(client.KeyOf(s)) }); err != nil {
			return err
		}
		return accounts.Watch(ctx, client.Query{}, func(old, cur *corev1.ServiceAccount) {
			if cur == nil {
				for _, secret := range secrets.List(client.Query{Namespace: old.Namespace, Fields: ofTokens}) {
					work.Add(client.KeyOf(secret))
				}
			}
		})
	}
}
