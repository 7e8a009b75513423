package matrix

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMarkdownBecomesSafeHTML(t *testing.T) {
	for markdown, want := range map[string]string{
		"plain @room & <b>text</b>":    "",
		"<script>alert(1)</script>":    "",
		"**a** <img src=x onerror=y>":  "<strong>a</strong> &lt;img src=x onerror=y&gt;",
		"a\nb":                         "a<br>\nb",
		"~~a~~":                        "<del>a</del>",
		"- a\n- b":                     "<ul>\n<li>a</li>\n<li>b</li>\n</ul>",
		"```go\na < b\n```":            "<pre><code class=\"language-go\">a &lt; b\n</code></pre>",
		"```\"><b\nx\n```":             "<pre><code class=\"language-&quot;&gt;&lt;b\">x\n</code></pre>",
		"|a|\n|:-|\n|b|":               "<table>\n<thead>\n<tr>\n<th>a</th>\n</tr>\n</thead>\n<tbody>\n<tr>\n<td>b</td>\n</tr>\n</tbody>\n</table>",
		`[a](https://x.org/"b)`:        `<a href="https://x.org/%22b">a</a>`,
		"![a](https://x.org/a.png)":    `<a href="https://x.org/a.png">a</a>`,
		"![](https://x.org/a.png)":     `<a href="https://x.org/a.png">https://x.org/a.png</a>`,
		"[*a*](JavaScript:alert(1))":   "<em>a</em> (JavaScript:alert(1))",
		"[a](&#106;avascript:x<b>)":    "a (&amp;#106;avascript:x&lt;b&gt;)",
		"<javascript:alert(1)>":        "javascript:alert(1)",
		"[a][b]\n\n[b]: data:text/x,y": "<p>a (data:text/x,y)</p>",
	} {
		if got := Compose(Text{Markdown: markdown})[0].Content; got.HTML != want || got.Body != markdown {
			t.Errorf("%q gave %q, want %q", markdown, got.HTML, want)
		}
	}
}

// The send records of earlier versions hold this form.
func TestStoredFormIsStable(t *testing.T) {
	const stored = `[{"type":"m.room.message","content":{"msgtype":"m.text","body":"@room","m.mentions":{}}},` +
		`{"type":"m.room.message","content":{"msgtype":"m.text","body":"a","m.mentions":{"user_ids":["@a:b"],"room":true},` +
		`"m.relates_to":{"rel_type":"m.thread","event_id":"$t","m.in_reply_to":{"event_id":"$t"},"is_falling_back":true}}},` +
		`{"type":"m.room.redaction","content":{},"redacts":"$e"},` +
		`{"type":"m.room.message","content":{"msgtype":"m.image","body":"a","m.mentions":{},"filename":"a","info":{"mimetype":"image/png","size":1}},"file":"eA=="}]`
	got, err := json.Marshal([]Outgoing{
		Compose(Text{Markdown: "@room"})[0],
		Compose(Text{Markdown: "a", ThreadID: "$t", Mentions: []string{"@room", "@a:b"}})[0],
		ComposeRedaction("$e"),
		ComposeFile(File{Name: "a", MIMEType: " Image/PNG", Content: []byte("x")}),
	})
	if err != nil || string(got) != stored {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEditMustFitOneEvent(t *testing.T) {
	for size, want := range map[int]error{40_000: nil, 43_900: ErrTooLarge, 1 << 20: ErrTooLarge} {
		if _, err := ComposeEdit("$e", Text{Markdown: strings.Repeat("a", size)}); !errors.Is(err, want) {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
}

// randomDocument numbers its words, and names each for the kind of block that it is in.
func randomDocument(random *rand.Rand) string {
	var text strings.Builder
	words := 0
	lines := func(prefix, kind, suffix string) {
		for range 1 + random.IntN(1<<random.IntN(12)) {
			words++
			fmt.Fprintf(&text, "%s%s%d %s%s\n", prefix, kind, words, strings.Repeat("é<世", random.IntN(9)), suffix)
		}
	}
	code := func(intro, indent, fence string) {
		text.WriteString(intro + indent + fence + "go\n")
		lines(indent, "code", " *a*")
		text.WriteString(indent + fence + "\n")
	}
	for range 1 + random.IntN(8) {
		switch random.IntN(7) {
		case 0:
			lines("", "prose", " **b**")
		case 1:
			lines("- ", "prose", "")
		case 2:
			text.WriteString("| x | y |\n|---|---|\n")
			lines("| ", "cell", " | z |")
		case 3:
			code("", "", "```")
		case 4:
			code("", "> ", "~~~~")
		case 5:
			code("1. step\n", "   ", "```")
		case 6:
			code("1. step\n   - detail\n", "     ", "````")
		}
		text.WriteString("\nend\n\n")
	}
	return text.String()
}

func TestSplitKeepsEveryWordInOrderAndInItsBlock(t *testing.T) {
	word := regexp.MustCompile(`(prose|code|cell)\d+`)
	inCode, inCell := regexp.MustCompile(`(?s)<pre>.*?</pre>`), regexp.MustCompile(`<td>.*</td>`)
	for seed := range uint64(40) {
		document := randomDocument(rand.New(rand.NewPCG(seed, 0)))
		if seed%4 == 0 {
			document = strings.ReplaceAll(document, "\n", "\r\n")
		}
		var words []string
		for i, part := range Compose(Text{Markdown: document, ThreadID: "$t", ReplyTo: "$r", Mentions: []string{"@a:b"}}) {
			c := part.Content
			words = append(words, word.FindAllString(c.Body, -1)...)
			if first := i == 0; c.size() > maxContentBytes || c.Relation.EventID != "$t" || c.Relation.FallingBack == first || (len(c.Mentions.Users) > 0) != first {
				t.Errorf("seed %d, part %d: %d bytes, %+v, %+v", seed, i, c.size(), c.Relation, c.Mentions)
			}
			code := strings.Join(inCode.FindAllString(c.HTML, -1), "")
			outside := inCell.ReplaceAllString(inCode.ReplaceAllString(c.HTML, ""), "")
			if strings.Contains(outside, "code") || strings.Contains(outside, "cell") ||
				strings.Contains(code, "prose") || strings.Contains(code, "end") || strings.ContainsAny(c.HTML, "`~") {
				t.Errorf("seed %d, part %d: a word left its block: %.200q … %q", seed, i, c.Body, c.Body[max(len(c.Body)-200, 0):])
			}
			if fences := strings.Count(c.Body, "```") + strings.Count(c.Body, "~~~~"); fences%2 != 0 {
				t.Errorf("seed %d, part %d has %d fences", seed, i, fences)
			}
		}
		if !slices.Equal(words, word.FindAllString(document, -1)) {
			t.Errorf("seed %d: the words changed", seed)
		}
	}
}

func TestAwkwardTextsAreSplitWithoutLoss(t *testing.T) {
	for name, text := range map[string]string{
		"one word":           strings.Repeat("世", 50_000),
		"escapes":            strings.Repeat("\x01<", 20_000),
		"a long reference":   "[a]: https://x.org/" + strings.Repeat("b", 1000) + "\n\n" + strings.Repeat("[a] ", 10_000),
		"a very wide table":  strings.Repeat("|a", 400) + "\n" + strings.Repeat("|-", 400) + "\n" + strings.Repeat("b\n", 30_000),
		"only a long fence":  strings.Repeat("`", 50_000),
		"one word that fits": "a",
	} {
		var joined strings.Builder
		for _, part := range Compose(Text{Markdown: text}) {
			if part.Content.size() > maxContentBytes || !utf8.ValidString(part.Content.Body) {
				t.Errorf("%s: a part has %d bytes, or half a letter", name, part.Content.size())
			}
			joined.WriteString(part.Content.Body)
		}
		if joined.String() != text {
			t.Errorf("%s: the text changed", name)
		}
	}
}
