package otelcachedsql

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/cachedsql/cachedsql"
)

// Annotate is for [cachedsql.Options.Observe]. It sets cachedsql.outcome, and for a bypass cachedsql.bypass.reason, on
// the span in the statement's context. That suits a span for each statement, as a tracing driver or ORM plugin
// outside the cache starts.
func Annotate(ctx context.Context, e cachedsql.Event) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(describe(e)...)
	}
}

// AddEvent is Annotate for a span that covers many statements, such as a request's. It adds an event
// "cachedsql.statement" for each, which also has the text without its values as db.query.text.
func AddEvent(ctx context.Context, e cachedsql.Event) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent("cachedsql.statement", trace.WithAttributes(append(describe(e), queryKey.String(e.Shape))...))
	}
}

func describe(e cachedsql.Event) []attribute.KeyValue {
	attributes := []attribute.KeyValue{outcomeKey.String(e.Outcome.String())}
	if e.Reason != "" {
		attributes = append(attributes, reasonKey.String(e.Reason))
	}
	return attributes
}
