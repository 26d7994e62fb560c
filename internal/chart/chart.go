// Package chart holds the script that draws values over time, for the scenario report and the web page.
package chart

import _ "embed"

// Script defines the function drawChart, which its first comment describes. It needs no library
// and no style sheet, and puts every name on the page as text.
//
//go:embed chart.js
var Script string
