package kv

import (
	"context"
	"fmt"
	"io"

	"github.com/pogokv/pogokv/kv/internal/front"
	"github.com/pogokv/pogokv/kv/internal/node"
)

// operate carries out an administrative order on this node.
func operate(_ context.Context, _ *node.Node, order front.Order, _ io.Writer) error {
	return fmt.Errorf("%w: this node does not know the operation %q", ErrInvalid, order.Verb)
}
