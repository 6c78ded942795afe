import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { moment } from '../format.js';

/** A time in epoch milliseconds, and the value of the step that starts then. */
export type Point = [at: number, value: number | null];

interface Props {
  label: string;
  points: Point[];
  /** The name of a colour in base.css. */
  colour: string;
  format(value: number): string;
}

const HEIGHT = 140;
const DAY = 86_400_000;
const scheme = matchMedia('(prefers-color-scheme: dark)');
const paint = (name: string): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function tick(at: number, step: number): string {
  if (step >= DAY) return new Date(at).toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
  return new Date(at).toLocaleTimeString('en-GB', { timeStyle: step < 60_000 ? 'medium' : 'short' });
}

function options({ colour, format }: Props, onHover: (index: number | null) => void): uPlot.Options {
  const axis = { stroke: () => paint('muted'), font: `11px ${paint('sans')}`, ticks: { show: false } };
  return {
    width: 0,
    height: HEIGHT,
    ms: 1,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onHover(cursor.idx ?? null)] },
    scales: { y: { range: (_, __, most) => [0, Math.max(most * 1.15, 1)] } },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        grid: { show: false },
        values: (_, times, __, ___, step) => times.map((at) => tick(at, step)),
      },
      {
        ...axis,
        size: 58,
        grid: { stroke: () => paint('line'), width: 1 },
        values: (_, values) => values.map((value) => (value % 1 ? '' : format(value))),
      },
    ],
    series: [
      {},
      {
        stroke: () => paint(colour),
        fill: () => `color-mix(in srgb, ${paint(colour)} 75%, transparent)`,
        width: 0,
        points: { show: false },
        paths: uPlot.paths.bars!({ size: [0.8], align: 1, gap: 0 }),
      },
    ],
  };
}

/** One series of bars over time, which follows the width of its box and the colour scheme. */
export function Chart(props: Props): JSX.Element {
  const { label, points, format } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [hovered, setHovered] = useState<number | null>(null);
  useEffect(() => {
    const chart = new uPlot(options(props, setHovered), [[], []], box.current!);
    plot.current = chart;
    const sizes = new ResizeObserver(([entry]) => chart.setSize({ width: entry!.contentRect.width, height: HEIGHT }));
    sizes.observe(box.current!);
    const repaint = (): void => chart.redraw();
    scheme.addEventListener('change', repaint);
    return () => {
      scheme.removeEventListener('change', repaint);
      sizes.disconnect();
      chart.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData([points.map(([at]) => at), points.map(([, value]) => value)]), [points]);

  const [at = 0, value] = points[hovered ?? -1] ?? [];
  return (
    <div class="chart">
      <div ref={box} role="img" aria-label={label} />
      {value != null && (
        <span class="reading">
          <strong>{format(value)}</strong> {moment(new Date(at).toISOString())}
        </span>
      )}
    </div>
  );
}
