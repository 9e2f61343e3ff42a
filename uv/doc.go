// Package uv counts the views and the unique visitors of pages and of a whole site.
package uv
