// Package podscaling tests the horizontal and the vertical pod autoscaler on whole clusters.
package podscaling
