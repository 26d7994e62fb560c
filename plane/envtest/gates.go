package envtest

func (f *flags) checkGates() error {
	if len(f.featureGates)+len(f.emulated) > 0 {
		return f.refuse("feature-gates", "--feature-gates")
	}
	return nil
}
