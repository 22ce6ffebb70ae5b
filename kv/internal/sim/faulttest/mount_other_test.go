//go:build !linux

package faulttest

import (
	"errors"
	"testing"
)

func mountSmall(*testing.T, int) (string, error) { return "", errors.ErrUnsupported }
