// Package browser drives a headless Chromium that can reach only 127.0.0.1 and files.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Keys for Press and Type.
const (
	Enter = "\r"
	Tab   = "\t"
)

// The widths of a whole screen, and of the half that is left beside a terminal.
const (
	Wide   = 1440
	Narrow = 960
	height = 860
)

// A Window shows one page. Its methods end the test if they fail.
type Window struct {
	t   *testing.T
	ctx context.Context
}

// Open shows an address in a wide window.
func Open(t *testing.T, address string) Window {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Program(t, "chromium")), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); release() })
	w := Window{t, ctx}
	w.Resize(Wide)
	w.Go(address)
	return w
}

func (w Window) do(actions ...chromedp.Action[chromedp.Void]) {
	w.t.Helper()
	testkit.Check(w.t, chromedp.Do(w.ctx, actions...))
}

// Go loads another page.
func (w Window) Go(address string) {
	w.t.Helper()
	w.do(chromedp.Navigate(address))
}

// Reload loads the page again.
func (w Window) Reload() {
	w.t.Helper()
	w.do(chromedp.Reload())
}

// Resize sets the window's width.
func (w Window) Resize(width int64) {
	w.t.Helper()
	w.do(chromedp.EmulateViewport(width, height))
}

// Prefer sets the system's colours to "light" or "dark".
func (w Window) Prefer(scheme string) {
	w.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	testkit.Must(chromedp.Call(w.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))(w.t)
}

// Eval returns the value of an expression in the page.
func Eval[T any](w Window, expression string) T {
	w.t.Helper()
	return testkit.Must(chromedp.Run(w.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise)))(w.t)
}

// Until waits for an expression to be true.
func (w Window) Until(condition string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if holds, err := chromedp.Run(w.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); err != nil || !holds {
			text, _ := chromedp.Run(w.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return fmt.Errorf("not true: %s (%w)\n%.4000s", condition, err, text)
		}
		return nil
	})
}

// Holds fails the test unless an expression is true now.
func (w Window) Holds(condition string) {
	w.t.Helper()
	if !Eval[bool](w, "Boolean("+condition+")") {
		w.t.Errorf("not true: %s\n%.4000s", condition, Eval[string](w, "document.body.innerText"))
	}
}

// Shows waits for the first element that matches a selector to show each of the texts.
func (w Window) Shows(selector string, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		w.Until(fmt.Sprintf(`document.querySelector(%q)?.innerText.replace(/\s+/g, " ").includes(%q)`, selector, text))
	}
}

// Lacks waits for the first element that matches a selector not to show a text.
func (w Window) Lacks(selector, text string) {
	w.t.Helper()
	w.Until(fmt.Sprintf(`document.querySelector(%q)?.innerText.replace(/\s+/g, " ").includes(%q) === false`, selector, text))
}

// Press moves the focus to a control, and types.
func (w Window) Press(selector, keys string) {
	w.t.Helper()
	w.Until(fmt.Sprintf("(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))", selector))
	w.Type(keys)
}

// Type presses keys where the focus is.
func (w Window) Type(keys string) {
	w.t.Helper()
	w.do(chromedp.KeyEvent(keys))
}

func (w Window) middleOf(selector string) (x, y float64) {
	w.t.Helper()
	w.Until(fmt.Sprintf("document.querySelector(%q)", selector))
	at := Eval[[2]float64](w, fmt.Sprintf(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: "nearest"});
		const box = element.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2]
	}`, selector))
	return at[0], at[1]
}

// Hover moves the pointer to the middle of an element.
func (w Window) Hover(selector string) {
	w.t.Helper()
	x, y := w.middleOf(selector)
	w.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// Click presses the mouse's button on the middle of an element, calls each of meanwhile, and lets go.
func (w Window) Click(selector string, meanwhile ...func()) {
	w.t.Helper()
	x, y := w.middleOf(selector)
	w.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	for _, f := range meanwhile {
		f()
	}
	w.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// Screenshot saves the window as NAME.png, if MINIPLANE_SCREENSHOTS names a folder.
func (w Window) Screenshot(name string) {
	w.t.Helper()
	if dir := os.Getenv("MINIPLANE_SCREENSHOTS"); dir != "" {
		testkit.Check(w.t, os.WriteFile(filepath.Join(dir, name+".png"), testkit.Must(chromedp.Run(w.ctx, chromedp.CaptureScreenshot()))(w.t), 0o644))
	}
}
