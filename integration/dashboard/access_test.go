package dashboard_test

// accessFaults lists the text whose contrast is under WCAG's 4.5, and the controls under its 24 pixels.
const accessFaults = `(() => {
	const rgba = (color) => {
		const [r, g, b, a = 1] = color.match(/[\d.]+/g).map(Number);
		return [...[r, g, b].map((v) => (color.startsWith("color(") ? v : v / 255)), a];
	};
	const luminance = (color) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) =>
		sum + weight * (color[i] <= 0.04045 ? color[i] / 12.92 : ((color[i] + 0.055) / 1.055) ** 2.4), 0.05);
	const behind = (e) => {
		const color = rgba(getComputedStyle(e).backgroundColor);
		return color[3] == 1 ? color : behind(e.parentElement);
	};
	const faults = [];
	let texts = 0;
	for (const e of document.querySelectorAll("body *")) {
		if (!e.checkVisibility()) continue;
		if ([...e.childNodes].some((node) => node.data?.trim())) {
			const [a, b] = [luminance(rgba(getComputedStyle(e).color)), luminance(behind(e))];
			if (!(Math.max(a / b, b / a) >= 4.5)) faults.push("contrast " + Math.max(a / b, b / a) + " of " + e.textContent);
			texts++;
		}
		const { width, height } = e.getBoundingClientRect();
		if (e.matches("button, input, a") && Math.min(width, height) < 24) faults.push(width + " by " + height + ": " + e.outerHTML);
	}
	return texts < 50 ? "hardly any text" : faults.join("\n");
})()`

func (b tab) checkAccessible() {
	b.t.Helper()
	if faults := b.text(accessFaults); faults != "" {
		b.t.Errorf("the page does not meet WCAG AA:\n%s", faults)
	}
}
