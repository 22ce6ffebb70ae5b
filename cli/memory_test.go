package cli

import "testing"

func TestParseMemory(t *testing.T) {
	for text, want := range map[string]int64{
		"512MiB": 512 << 20, "1.5 GiB": 3 << 29, "2Gi": 2 << 30, "1gb": 1e9, "300000000": 3e8,
		"0": 0, "-1GiB": 0, "GiB": 0, "NaN": 0, "1KiB": 0, "1GiBB": 0, "1e30": 0,
	} {
		if got, err := parseMemory(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
}
