"""What BART estimators and their engines share: data, options, diagnostics and the engines' protocol."""
