// Opens local pages in Chromium and prints what a reader gets. Reads its orders as JSON on stdin.
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const { executablePath, args, visits } = JSON.parse(readFileSync(0, "utf8"));
const browser = await chromium.launch({ executablePath, args, chromiumSandbox: !args.includes("--no-sandbox") });

async function inspect() {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const images = [...document.images];
  await Promise.allSettled(images.map((image) => image.decode()));
  const elements = [...document.querySelectorAll("*")];
  const spills = (one) => one.clientWidth > 0 && one.scrollWidth > one.clientWidth + 1;
  const drawings = images
    .filter((image) => image.currentSrc.startsWith("data:image/svg+xml;base64,"))
    .map((image) => Uint8Array.from(atob(image.currentSrc.split(",")[1]), (letter) => letter.charCodeAt(0)))
    .map((bytes) => new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml"));
  return {
    title: document.title,
    text: document.body.innerText,
    chart_texts: drawings.flatMap((svg) => [...svg.querySelectorAll("text")].map((one) => one.textContent)),
    tags: [...new Set(elements.map((one) => one.localName))],
    images: images.length,
    broken_images: images.filter((image) => !image.naturalWidth).length,
    overflowing: elements.filter(spills).map((one) => one.outerHTML.slice(0, 80)),
  };
}

async function useChart(page) {
  const chart = page.locator("#price-chart");
  if (!(await chart.count())) return null;
  const views = new Set();
  const look = async () => {
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    views.add(await chart.locator("canvas").first().evaluate((canvas) => canvas.toDataURL()));
  };
  await look();
  await page.click("#price-next");
  await look();
  const readout = await page.textContent("#price-readout");
  await page.click("#price-all");
  await look();
  await chart.hover();
  await page.mouse.wheel(0, -300);
  await look();
  return { views: views.size, readout };
}

const answers = [];
try {
  for (const { url, width, screenshot } of visits) {
    const page = await browser.newPage({ viewport: { width, height: 900 } });
    const requests = [];
    const complaints = [];
    await page.route("**/*", (route) => (route.request().url() === url ? route.continue() : route.abort()));
    page.on("request", (request) => request.url() !== url && !request.url().startsWith("data:") && requests.push(request.url()));
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("dialog", (dialog) => complaints.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    await page.goto(url);
    if (screenshot) await page.screenshot({ path: screenshot, fullPage: true });
    answers.push({ ...(await page.evaluate(inspect)), price_chart: await useChart(page), requests, complaints });
    await page.close();
  }
} finally {
  await browser.close();
}
console.log(JSON.stringify(answers));
