// Package engine is the runtime behind package stage, which documents its behaviour.
//
// Package stage defines its types from the ones here, so a value passes between
// the two by a conversion, at no cost. That is also how wagglenats reaches what
// users cannot: a [Port], by which operations leave for another process, and a
// [Host], by which they enter.
package engine
