// Package browser drives a headless Chromium, for tests that use the web page as people do.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

// Tab is a page in a browser of its own. The test fails if the page throws, or breaks its content policy.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// Start skips the test if there is no chromium on PATH.
func Start(t testing.TB) *Tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the web page is tested in chromium, which is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("hide-scrollbars", true))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		watching.Wait()
	})
	tab := &Tab{t, ctx}
	tab.Resize(1366, 800)
	return tab
}

// Do runs actions, all of which must succeed.
func (tab *Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, clustertest.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		tab.t.Fatalf("%v; the page shows:\n%s", err, tab.Text("body"))
	}
}

// Resize sets the size of the window.
func (tab *Tab) Resize(width, height int64) { tab.Do(chromedp.EmulateViewport(width, height)) }

// Open loads an address afresh.
func (tab *Tab) Open(url string) {
	tab.t.Helper()
	tab.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// Go follows a link within the page, such as "jobs/1".
func (tab *Tab) Go(path string) {
	tab.t.Helper()
	tab.Eval(`new Promise(done => {
		if (location.hash === %[1]s) return done('');
		addEventListener('hashchange', () => setTimeout(done, 0, ''), {once: true});
		location.hash = %[1]s;
	})`, "#/"+path)
}

// Eval returns the text that an expression gives. The arguments become string literals in it.
func (tab *Tab) Eval(format string, args ...string) string {
	tab.t.Helper()
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg) // a string always encodes
	}
	text, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string](fmt.Sprintf(format, literals...), chromedp.EvalAwaitPromise))
	if err != nil {
		tab.t.Fatalf("%s %q: %v", format, args, err)
	}
	return text
}

// Text is that of the elements which a CSS selector picks, a line each.
func (tab *Tab) Text(selector string) string {
	tab.t.Helper()
	return tab.Eval(`[...document.querySelectorAll(%s)].map(node => (node.innerText ?? node.textContent) + '\n').join('')`, selector)
}

// Await waits until an element that a CSS selector picks holds a text.
func (tab *Tab) Await(selector, text string) {
	tab.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if found := tab.Text(selector); found != "" && strings.Contains(found, text) {
			return
		}
		if time.Since(began) > clustertest.Patience {
			tab.t.Fatalf("%s never said %q; the page shows:\n%s", selector, text, tab.Text("body"))
		}
	}
}

// Click waits for the control that has a label, and clicks it.
func (tab *Tab) Click(label string) {
	tab.t.Helper()
	tab.Do(chromedp.Click(fmt.Sprintf(`//*[self::button or self::a or self::input][not(@disabled)][text()=%[1]q or @aria-label=%[1]q]`, label)))
}

// Type focuses the element that a CSS selector picks, and presses keys.
func (tab *Tab) Type(selector, keys string) {
	tab.t.Helper()
	tab.Do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}

// Screenshot returns a PNG of the whole page in a colour scheme, "light" or "dark".
func (tab *Tab) Screenshot(scheme string) (picture []byte) {
	tab.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	if err == nil {
		picture, err = chromedp.Run(tab.ctx, chromedp.FullScreenshot(100))
	}
	if err != nil {
		tab.t.Fatal(err)
	}
	return picture
}

// Keep saves a screenshot in each colour scheme, if BALLAST_TEST_SCREENSHOTS names a directory for them.
func (tab *Tab) Keep(name string) {
	tab.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		if dir := os.Getenv("BALLAST_TEST_SCREENSHOTS"); dir != "" {
			if err := os.WriteFile(fmt.Sprintf("%s/%s-%s.png", dir, name, scheme), tab.Screenshot(scheme), 0o644); err != nil {
				tab.t.Fatal(err)
			}
		}
	}
}
