// Load a scan's pictures, and cut planes from them. Sizes and points are in the order x, y, z (LPS).

const awaited = new Map();

/** Each file under report_data/ calls this. */
function receivePictures(name, pictures) {
  awaited.get(name)?.splice(0).forEach((resolve) => resolve(pictures));
}

function fetchPictures(name) {
  if (!RUN.dataFolder) return JSON.parse(byId(name).textContent);
  return new Promise((resolve, reject) => {
    awaited.set(name, [...(awaited.get(name) ?? []), resolve]);
    const script = element("script");
    script.src = `${RUN.dataFolder}/${name}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      reject(new Error(`Keep the folder ${RUN.dataFolder} beside report.html.`));
    };
    document.head.append(script);
  });
}

async function decoded(picture) {
  const image = new Image();
  await new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = () => reject(new Error("They are damaged."));
    image.src = `data:image/jpeg;base64,${picture.jpeg}`;
  });
  const canvas = Object.assign(element("canvas"), { width: image.width, height: image.height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const rgba = context.getImageData(0, 0, image.width, image.height).data;
  const levels = new Uint8Array(rgba.length / 4);
  for (let n = 0; n < levels.length; n++) levels[n] = rgba[4 * n];
  return { ...picture, levels, mask: picture.outline && unpacked(picture.outline, levels.length) };
}

function unpacked(runLengths, length) {
  const mask = new Uint8Array(length);
  let at = 0;
  runLengths.forEach((run, n) => mask.fill(n % 2, at, (at += run)));
  return mask;
}

async function loadPictures(scan) {
  const { projection, findings } = await fetchPictures(scan.pictures);
  const both = async ({ cube, slice }) => ({ cube: await decoded(cube), slice: await decoded(slice) });
  return { projection: await decoded(projection), findings: await Promise.all(findings.map(both)) };
}

function nearestIndex(picture, axis, mm) {
  const index = Math.round((mm - picture.origin[axis]) / picture.step[axis]);
  return clamp(index, 0, picture.size[axis] - 1);
}

const positionOf = (picture, axis, index) => picture.origin[axis] + index * picture.step[axis];

/** The largest of `values` over the slices from `first` to `last`, row by row. */
function cut(picture, values, plane, first, last) {
  const [nx, ny] = picture.size;
  const [across, down, through] = [plane.across, plane.down, plane.through].map((axis) => [1, nx, nx * ny][axis]);
  const [width, height] = [picture.size[plane.across], picture.size[plane.down]];
  const out = new Uint8Array(width * height);
  for (let slice = Math.max(first, 0); slice <= Math.min(last, picture.size[plane.through] - 1); slice++) {
    for (let row = 0, n = 0; row < height; row++) {
      for (let column = 0; column < width; column++, n++) {
        out[n] = Math.max(out[n], values[slice * through + row * down + column * across]);
      }
    }
  }
  return out;
}

/** The grey of each level under a window. */
function greysOf({ level, width }) {
  return Uint8ClampedArray.from(RUN.levelHu, (hu) => ((hu - level) / width + 0.5) * 255);
}
