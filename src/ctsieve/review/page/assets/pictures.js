// Volumes on grids that run along LPS. Sizes and points are in the order x, y, z.

const positionOf = (grid, axis, index) => grid.origin[axis] + index * grid.step[axis];
const indexOf = (grid, axis, mm) => Math.round((mm - grid.origin[axis]) / grid.step[axis]);
const nearestIndex = (grid, axis, mm) => clamp(indexOf(grid, axis, mm), 0, grid.size[axis] - 1);
const middleOf = (grid) => grid.size.map((count, axis) => positionOf(grid, axis, (count - 1) / 2));
const spanOf = (grid, plane) => [plane.across, plane.down].map((axis) => grid.size[axis] * grid.step[axis]);
const covers = (grid, point) => point.every((mm, axis) => indexOf(grid, axis, mm) === nearestIndex(grid, axis, mm));

function valueAt(grid, values, point) {
  const [x, y, z] = point.map((mm, axis) => indexOf(grid, axis, mm));
  return covers(grid, point) ? values[(z * grid.size[1] + y) * grid.size[0] + x] : undefined;
}

/** The largest of `values`, which are bytes, over the slices from `first` to `last`, row by row. */
function largest(grid, values, plane, first, last) {
  const [nx, ny] = grid.size;
  const [across, down, through] = [plane.across, plane.down, plane.through].map((axis) => [1, nx, nx * ny][axis]);
  const [width, height] = [grid.size[plane.across], grid.size[plane.down]];
  const out = new Uint8Array(width * height);
  for (let slice = Math.max(first, 0); slice <= Math.min(last, grid.size[plane.through] - 1); slice++) {
    for (let row = 0, n = 0; row < height; row++) {
      for (let column = 0; column < width; column++, n++) {
        out[n] = Math.max(out[n], values[slice * through + row * down + column * across]);
      }
    }
  }
  return out;
}

/** A grid with the mask of its outline, which comes as run lengths: out, in, out and so on. */
function withMask(grid) {
  if (!grid.outline) return grid;
  const mask = new Uint8Array(grid.size[0] * grid.size[1] * grid.size[2]);
  let at = 0;
  grid.outline.forEach((run, n) => mask.fill(n % 2, at, (at += run)));
  return { ...grid, mask };
}

/** A picture that the run keeps. Like the server's whole scans, it gives slices of HU. */
class Crop {
  approximate = true;
  #last = new Map();

  static async of(picture, huOfLevel = RUN.levelHu) {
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
    return Object.assign(new Crop(), withMask(picture), { levels, huOfLevel: Int16Array.from(huOfLevel, Math.round) });
  }

  cut(plane, first, last) {
    const known = this.#last.get(plane);
    if (known?.first === first && known.last === last) return known;
    const levels = largest(this, this.levels, plane, first, last);
    const slice = { first, last, hu: new Int16Array(levels).map((level) => this.huOfLevel[level]) };
    this.#last.set(plane, slice);
    return slice;
  }

  async load(plane, first, last) {
    return this.cut(plane, first, last);
  }
}

// The projection's levels are greys and not HU.
const GREYS_AS_THEY_ARE = { level: 127.5, width: 255 };

const CROPS_KEPT = 60;

/** Those of a finding of the open scan, if they are here. */
const cropsOf = (item) => state.pictures?.crops.get(item);

/** As `cropsOf`, but they are fetched if need be. A scan may have hundreds, so only those in view are. */
function wantCrops(item) {
  const { scan, pictures } = state;
  if (item && !item.lesion && !pictures.crops.has(item)) loadCrops(scan, pictures, item);
  return cropsOf(item);
}

async function loadCrops(scan, pictures, finding) {
  const { crops } = pictures;
  crops.set(finding, undefined);
  for (const [old] of [...crops].slice(0, -CROPS_KEPT)) if (!wantedItems().includes(old) && !cardsInView.has(old.card)) crops.delete(old);
  try {
    const { cube, slice, projection } = await fetchCrops(scan, finding, pictures);
    if (projection) pictures.projection ??= await Crop.of(projection, RUN.levelHu.map((_, level) => level));
    crops.set(finding, { cube: await Crop.of(cube), slice: slice && (await Crop.of(slice)) });
  } catch (error) {
    if (state.pictures !== pictures || RUN.served) return;
    state.fault = `Could not load the pictures of ${scanName(scan)}. ${error.message}`;
    return drawPanel();
  }
  if (state.pictures !== pictures) return;
  drawThumbnails();
  if (wantedItems().includes(finding)) redraw();
}

/** Without the whole scan, the chosen finding's crop is shown, with the outlines of those in it. */
function wantedItems() {
  const { item, whole } = state;
  if (!item || whole) return [];
  const reachMm = cropsOf(item)?.cube.field ?? 0;
  return listedItems().filter((each) => each === item || each.centre.every((mm, axis) => Math.abs(mm - item.centre[axis]) < reachMm / 2 + radiusOf(each)));
}

const shownVolume = () => state.whole ?? cropsOf(state.item)?.cube;

/** An item's outline, as a grid with a mask. */
function shapeOf(item) {
  const cube = cropsOf(item)?.cube;
  return state.whole?.shapeOf(item) ?? (cube?.mask ? cube : undefined);
}

/** The HU of a slice at a point in its plane. */
function huAt(volume, plane, slice, point) {
  const [column, row] = [plane.across, plane.down].map((axis) => indexOf(volume, axis, point[axis]));
  return covers(volume, point) ? slice.hu[row * volume.size[plane.across] + column] : undefined;
}
