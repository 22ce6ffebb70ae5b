//go:build unix

package web

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A browser is a headless Chromium with one tab, driven by its DevTools protocol
// over a pair of pipes. It can resolve no name, so it stays on loopback.
type browser struct {
	t       *testing.T
	out     *os.File
	in      *os.File
	replies *bufio.Reader
	calls   int
	session string
	// complaints are uncaught exceptions and violations of the page's policy.
	complaints []string
}

type params map[string]any

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("POGOKV_TEST_ALL") == "1" {
		t.Fatal("POGOKV_TEST_ALL is set, and there is no chromium on PATH")
	}
	t.Skip("left out: the live page in a browser, because there is no chromium on PATH")
	return ""
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func newBrowser(t *testing.T) *browser {
	path := findChromium(t)
	// Not t.TempDir: its name is too long for the socket that Chromium puts there.
	dir := must(os.MkdirTemp("", "pogokv-browser"))
	t.Cleanup(func() { eventually(t, "the profile to be removed", func() bool { return os.RemoveAll(dir) == nil }) })
	cmd := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+dir,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // It refuses to start as root otherwise.
	}
	commands, out := pipe(t)
	in, replies := pipe(t)
	cmd.ExtraFiles = []*os.File{commands, replies}
	cmd.Env = append(os.Environ(), "TMPDIR="+dir, "XDG_CONFIG_HOME="+dir, "XDG_CACHE_HOME="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	replies.Close()
	t.Cleanup(func() {
		out.Close() // It quits when the pipe ends.
		kill := time.AfterFunc(10*time.Second, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
		defer kill.Stop()
		_ = cmd.Wait()
	})

	b := &browser{t: t, out: out, in: in, replies: bufio.NewReader(in)}
	tab := call[struct{ TargetID string }](b, "Target.createTarget", params{"url": "about:blank"})
	b.session = call[struct{ SessionID string }](b, "Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}).SessionID
	b.send("Runtime.enable", params{})
	b.send("Log.enable", params{})
	b.send("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	return b
}

// call sends a command, and reads up to its result.
func call[T any](b *browser, method string, args params) (result T) {
	b.t.Helper()
	b.calls++
	command := params{"id": b.calls, "method": method, "params": args}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	must(b.out.Write(append(must(json.Marshal(command)), 0)))
	_ = b.in.SetReadDeadline(time.Now().Add(patience))
	for {
		line, err := b.replies.ReadString(0)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		if err == nil {
			err = json.Unmarshal([]byte(line[:len(line)-1]), &message)
		}
		if err == nil && message.ID == b.calls && message.Error == nil {
			if err = json.Unmarshal(message.Result, &result); err == nil {
				return result
			}
		}
		if err != nil || message.Error != nil {
			b.t.Fatalf("%s: %v %s", method, err, message.Error)
		}
		// Replies such as 401 and 404 are logged as errors too, and are expected.
		logged := strings.Contains(line, `"level":"error"`) && !strings.Contains(line, `"source":"network"`)
		if message.Method == "Runtime.exceptionThrown" || message.Method == "Log.entryAdded" && logged {
			b.complaints = append(b.complaints, line)
		}
	}
}

func (b *browser) send(method string, args params) {
	b.t.Helper()
	call[struct{}](b, method, args)
}

// eval returns the value of a JavaScript expression as a string.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	got := call[struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", params{"expression": "(async () => String(await (" + expression + ")))()", "awaitPromise": true})
	if got.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, got.ExceptionDetails)
	}
	return got.Result.Value
}

func (b *browser) want(expression, want string) {
	b.t.Helper()
	if got := b.eval("%s", expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.send("Page.navigate", params{"url": url})
	eventually(b.t, "the page to load", func() bool { return b.eval("document.readyState") == "complete" })
}

// await waits until a visible element that the selector matches holds the text.
func (b *browser) await(selector, text string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		if b.eval("[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))", selector, text) == "true" {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("no %s shows %q. Complaints: %q. The page says:\n%s", selector, text, b.complaints, b.eval("document.body.innerText"))
		}
	}
}

// enter puts text in a field, and presses the button beside it.
func (b *browser) enter(id, text string) {
	b.t.Helper()
	b.eval("((field) => { field.value = %q; field.nextElementSibling.click() })(document.getElementById(%q))", text, id)
}

// pressEnterOn uses an element as a keyboard does.
func (b *browser) pressEnterOn(selector string) {
	b.t.Helper()
	b.eval("document.querySelector(%q).focus()", selector)
	for _, event := range []string{"keyDown", "keyUp"} {
		b.send("Input.dispatchKeyEvent", params{"type": event, "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13})
	}
}

func (b *browser) resize(width, height int) {
	b.send("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) prefer(scheme string) {
	b.send("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}
