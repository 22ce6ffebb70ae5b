//go:build !linux

package main

import "errors"

func trimCache(int, string, int) (cacheUse, error) { return cacheUse{}, errors.New("it needs Linux") }
