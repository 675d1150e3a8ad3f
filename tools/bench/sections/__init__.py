"""One module for each generated part of docs/performance.md."""
