package store

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/matrix-connector/operator/connector/policy"
)

const (
	confirmationLife = 5 * time.Minute
	// maxConfirmations is how many unspent tokens an agent keeps. The oldest give way.
	maxConfirmations = 100
)

// confirm spends a call's token. It is spent only if the whole transaction commits, so a
// call that the rate limit then refuses can be repeated as it is.
func (t *tx) confirm(a *account, call Call) error {
	if call.Confirmed || !policy.MustConfirm(a.Agent, call.Tool) {
		return nil
	}
	if call.Confirmation == "" {
		return policy.Refuse(policy.ConfirmationRequired, "Nothing was done yet. If you are sure, repeat the call "+
			"within five minutes, with the same arguments and this confirmation_token.")
	}
	if err := t.needWriter(); err != nil {
		return err
	}
	spent, err := t.change(`DELETE FROM confirmations WHERE digest = ? AND agent = ? AND tool = ? AND arguments = ? AND expires_at > ?`,
		Digest(call.Confirmation), a.key, call.Tool, call.Arguments, t.now)
	if err == nil && spent == 0 {
		return policy.Refuse(policy.ConfirmationInvalid, "The confirmation_token is used, expired, or was given for another call. "+
			"Nothing was done by this call. Repeat it without a token to get a new one.")
	}
	return err
}

// IssueConfirmation returns a token that lets exactly this call through, once.
func (s *Store) IssueConfirmation(ctx context.Context, call Call) (string, error) {
	return within(ctx, s.write, as(call, func(t *tx, a *account) (string, error) {
		if err := t.exec(`DELETE FROM confirmations WHERE digest IN (
			SELECT digest FROM confirmations WHERE agent = ? ORDER BY expires_at DESC LIMIT -1 OFFSET ?)`, a.key, maxConfirmations-1); err != nil {
			return "", err
		}
		token := rand.Text()
		return token, t.exec(`INSERT INTO confirmations VALUES (?, ?, ?, ?, ?)`,
			Digest(token), a.key, call.Tool, call.Arguments, t.now+confirmationLife.Milliseconds())
	}))
}

// VoidConfirmation ends a token of the caller's that was not wanted.
func (s *Store) VoidConfirmation(ctx context.Context, call Call) error {
	return withAccount(ctx, s.write, call.Agent, func(t *tx, a *account) error {
		return t.exec(`DELETE FROM confirmations WHERE digest = ? AND agent = ?`, Digest(call.Confirmation), a.key)
	})
}
