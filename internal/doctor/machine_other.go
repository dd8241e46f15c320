//go:build !linux

package doctor

func (v *visit) kernel() {
	v.note(Warning, "For real containers, run proa in a Linux VM.", "this is not Linux, so nodes can only be simulated")
}

func (v *visit) cgroups()          {}
func (v *visit) ranges()           {}
func (v *visit) firewall()         {}
func (v *visit) filesystem(string) {}

func holderOf(string) string { return "another program" }
