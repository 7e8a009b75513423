package children

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
)

// The keys of a token Secret.
const (
	TokenKey     = "token"
	URLKey       = "url"
	MCPConfigKey = "mcp.json"
	// NextTokenKey is present during a rotation, until the connector serves the new token.
	NextTokenKey = "next-token"
)

const (
	rotatedAnnotation = "matrixconnector.dev/rotated"
	minTokenLength    = 32
	maxTokenLength    = 4096
)

// The values are printable ASCII, which Go and JSON quote alike.
const mcpConfigFormat = `{
  "mcpServers": {
    "matrix": {
      "type": "http",
      "url": %q,
      "headers": {"Authorization": %q}
    }
  }
}
`

// NewToken returns a token of 256 random bits.
func NewToken() string { return strings.ToLower(rand.Text() + rand.Text()) }

// ReadToken returns the agent's token in a Secret.
func ReadToken(secret *corev1.Secret) (string, error) {
	return readToken(secret, TokenKey, minTokenLength)
}

func readToken(secret *corev1.Secret, key string, minLength int) (string, error) {
	token := strings.TrimSpace(string(secret.Data[key]))
	switch {
	case token == "":
		return "", fmt.Errorf("it has no key %q", key)
	case len(token) < minLength || len(token) > maxTokenLength:
		return "", fmt.Errorf("its key %q must hold from %d to %d characters", key, minLength, maxTokenLength)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("its key %q must hold printable ASCII with no space, to fit an HTTP header", key)
	}
	return token, nil
}

// GeneratesToken reports whether the operator makes the agent's token.
func GeneratesToken(a *v1alpha1.Agent) bool {
	return a.Spec.ServiceAccountName == "" && a.Spec.Token.ExistingSecret == ""
}

// TokenSecretName returns the name of the Secret with the agent's token, generated or brought, or "" if it has none.
func TokenSecretName(a *v1alpha1.Agent) string {
	if a.Spec.ServiceAccountName != "" {
		return ""
	}
	return cmp.Or(string(a.Spec.Token.ExistingSecret), string(a.Spec.Token.SecretName), a.Name+"-matrix-token")
}

// Tokens is the state of a generated token Secret.
type Tokens struct {
	// Current is the token that the agent reads.
	Current string
	// Next takes its place once the connector serves it.
	Next string
	// Rotation is the last value of the rotate annotation that was acted on.
	Rotation string
}

// ReadTokens returns what a generated Secret holds for an agent. That is nothing if it was
// made for an earlier Agent of this name, whose token ended with it.
func ReadTokens(a *v1alpha1.Agent, secret *corev1.Secret) Tokens {
	controller := metav1.GetControllerOfNoCopy(secret)
	if !OfAgent(a).Owns(secret) || controller != nil && controller.UID != a.UID {
		return Tokens{}
	}
	current, err := ReadToken(secret)
	if err != nil {
		return Tokens{}
	}
	next, _ := readToken(secret, NextTokenKey, minTokenLength) // Absent, but for a rotation.
	return Tokens{Current: current, Next: next, Rotation: secret.Annotations[rotatedAnnotation]}
}

// Advance takes one step: it makes a first token, stages a new one for a new value of the rotate
// annotation, or publishes the staged one if the connector serves it.
func (t Tokens) Advance(rotation string, served func(digest string) bool) Tokens {
	switch {
	case t.Current == "":
		return Tokens{Current: NewToken(), Rotation: rotation}
	case rotation != "" && rotation != t.Rotation:
		return Tokens{Current: t.Current, Next: NewToken(), Rotation: rotation}
	case t.Next != "" && served(roster.Digest(t.Next)):
		return Tokens{Current: t.Next, Rotation: t.Rotation}
	default:
		return t
	}
}

// TokenSecret returns an agent's generated Secret.
func TokenSecret(a *v1alpha1.Agent, endpoint string, tokens Tokens) *corev1.Secret {
	metadata := OfAgent(a).child(TokenSecretName(a))
	metadata.Annotations = map[string]string{rotatedAnnotation: tokens.Rotation}
	secret := &corev1.Secret{
		ObjectMeta: templated(metadata, a.Spec.Token.SecretTemplate),
		Data: map[string][]byte{
			TokenKey:     []byte(tokens.Current),
			URLKey:       []byte(endpoint),
			MCPConfigKey: fmt.Appendf(nil, mcpConfigFormat, endpoint, "Bearer "+tokens.Current),
		},
	}
	if tokens.Next != "" {
		secret.Data[NextTokenKey] = []byte(tokens.Next)
	}
	return secret
}
