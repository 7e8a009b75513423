package matrix

import (
	"io"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxTableCells bounds the cells that a text may imply. Short rows are padded to the header's width,
// so a few kilobytes could otherwise ask for millions.
const maxTableCells = 100_000

var safeLink = regexp.MustCompile(`(?i)^(?:https?://|mailto:|matrix:)`)

// markdown is CommonMark with tables and strikethrough. It has no parser for HTML, which so stays text.
var markdown = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100),
			util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300),
			util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500),
			util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
			util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized(parser.NewEmphasisParser(), 500),
		),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
	)),
	goldmark.WithExtensions(
		extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignNone)),
		extension.Strikethrough,
	),
	goldmark.WithRendererOptions(html.WithHardWraps()),
)

// parseMarkdown returns nil for a text that would cost too much to parse.
func parseMarkdown(source []byte) ast.Node {
	widest, cells := 0, 0
	for line := range strings.Lines(string(source)) {
		if strings.TrimSpace(line) == "" {
			widest = 0
		}
		widest = max(widest, strings.Count(line, "|"))
		cells += widest
	}
	if cells > maxTableCells {
		return nil
	}
	return markdown.Parser().Parse(text.NewReader(source))
}

// renderHTML returns the HTML of a text, or nothing if the text needs none or its HTML is many events long.
func renderHTML(markdownText string) string {
	source := []byte(markdownText)
	document := parseMarkdown(source)
	if document == nil {
		return ""
	}
	defuseLinks(document, source)
	var out boundedBuilder
	if err := markdown.Renderer().Render(&out, source, document); err != nil {
		return ""
	}
	rendered := strings.TrimSpace(out.html.String())
	if document.ChildCount() == 1 && document.FirstChild().Kind() == ast.KindParagraph {
		rendered = strings.TrimSuffix(strings.TrimPrefix(rendered, "<p>"), "</p>")
	}
	if rendered == string(util.EscapeHTML([]byte(strings.TrimSpace(markdownText)))) {
		return ""
	}
	return rendered
}

// defuseLinks turns images into links, so that no client fetches one unasked, and links of an unknown
// scheme into text.
func defuseLinks(parent ast.Node, source []byte) {
	for node := parent.FirstChild(); node != nil; {
		next := node.NextSibling()
		defuseLinks(node, source)
		switch link := node.(type) {
		case *ast.Image:
			relink(link, link.Destination)
		case *ast.Link:
			relink(link, link.Destination)
		case *ast.AutoLink:
			if link.AutoLinkType == ast.AutoLinkURL && !safeLink.Match(link.URL(source)) {
				parent.ReplaceChild(parent, link, literal(link.Label(source)))
			}
		}
		node = next
	}
}

func relink(old ast.Node, destination []byte) {
	if !safeLink.Match(destination) {
		spellOut(old, destination)
		return
	}
	link := ast.NewLink()
	link.Destination = destination
	if !old.HasChildren() {
		link.AppendChild(link, literal(destination))
	}
	for old.HasChildren() {
		link.AppendChild(link, old.FirstChild())
	}
	parent := old.Parent()
	parent.ReplaceChild(parent, old, link)
}

// spellOut replaces a link with "label (destination)".
func spellOut(old ast.Node, destination []byte) {
	parent := old.Parent()
	for old.HasChildren() {
		parent.InsertBefore(parent, old, old.FirstChild())
	}
	for _, piece := range [][]byte{[]byte(" ("), destination, []byte(")")} {
		parent.InsertBefore(parent, old, literal(piece))
	}
	parent.RemoveChild(parent, old)
}

func literal(value []byte) ast.Node {
	node := ast.NewString(value)
	node.SetRaw(true) // escaped, and not searched for entities
	return node
}

// boundedBuilder stops a text that uses one long link reference thousands of times.
type boundedBuilder struct{ html strings.Builder }

func (b *boundedBuilder) Write(p []byte) (int, error) {
	if b.html.Len()+len(p) > 32*maxContentBytes {
		return 0, io.ErrShortWrite
	}
	return b.html.Write(p)
}
