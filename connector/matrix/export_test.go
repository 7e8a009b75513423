//go:build goolm

package matrix

import "context"

// Upkeep is one round of Run.
func (c *Client) Upkeep(ctx context.Context) error { return c.keys.upkeep(ctx) }
